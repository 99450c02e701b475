#include "apps/torch/bridge/worker_pool.hpp"

#include <pthread.h>

#include <thread>
#include <utility>

namespace rondo_torch {

worker_pool::worker_pool() { ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked_signals_); }

void worker_pool::post(std::function<void()> job) {
  std::unique_lock lock(mutex_);
  queue_.push_back(std::move(job));
  if (threads_ == 0) add_thread();
  lock.unlock();
  posted_.notify_one();
}

bool worker_pool::drain_until(std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return ended_.wait_until(lock, deadline, [this] { return queue_.empty() && busy_ == 0; });
}

void worker_pool::add_thread() {
  std::thread([this] { serve(); }).detach();
  ++threads_;
}

void worker_pool::serve() {
  constexpr int most_idle = 2;
  ::pthread_setname_np(::pthread_self(), "rondo-worker");
  ::pthread_sigmask(SIG_SETMASK, &blocked_signals_, nullptr);
  std::unique_lock lock(mutex_);
  while (threads_ - busy_ <= most_idle) {
    posted_.wait(lock, [this] { return !queue_.empty(); });
    if (const auto turn = next_may_start_; busy_ > 0 && std::chrono::steady_clock::now() < turn) {
      posted_.wait_until(lock, turn);
      continue;
    }
    std::function<void()> job = std::move(queue_.front());
    queue_.pop_front();
    next_may_start_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
    if (++busy_ == threads_) add_thread();
    if (!queue_.empty()) posted_.notify_one();
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
    --busy_;
    ended_.notify_all();
  }
  --threads_;
  posted_.notify_one();
}

}  // namespace rondo_torch
