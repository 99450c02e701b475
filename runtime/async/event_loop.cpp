#include "runtime/async/event_loop.hpp"

#include "runtime/async/io_core.hpp"
#include "runtime/errors/raise.hpp"
#include "runtime/os/wait_limit.hpp"

#include <pthread.h>

#include <csignal>

namespace rondo::detail {
namespace {

constexpr auto pause_after_wait = std::chrono::milliseconds(1);
// A wait that begins this soon after an operation was left running is that of a blocking call.
constexpr auto prompt_wait = std::chrono::microseconds(50);

// Signals sent to the process are for the program's own threads.
void block_signals() {
  sigset_t signals;
  ::sigfillset(&signals);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) ::sigdelset(&signals, fault);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

std::shared_ptr<event_loop> event_loop::start(logger log) {
  auto loop = std::make_shared<event_loop>(std::move(log));
  io_core::announce(loop->get_executor(), loop);
  // Never given up, so `run_one` blocks even when nothing is pending.
  loop->get_executor().on_work_started();
  loop->own_thread_ = std::make_unique<std::thread>([loop] { loop->serve(); });
  return loop;
}

// A forked child's copy is never destroyed, since the thread that is missing there holds a reference to it.
void event_loop::end() noexcept {
  if (home_.is_inherited()) return;
  std::unique_lock lock(mutex_);
  const bool is_in_handler = is_running_here();
  is_ending_ = true;
  io_->stop();
  for_waiters_.notify_all();
  for_own_thread_.notify_one();
  lock.unlock();
  is_in_handler ? own_thread_->detach() : own_thread_->join();
}

asio::io_context::executor_type event_loop::get_executor() {
  refuse_forked_child();
  return io_->get_executor();
}

void event_loop::refuse_forked_child() const {
  if (home_.is_inherited()) raise(errc::invalid_state, "a forked child cannot use its parent's rondo::context");
}

void event_loop::serve() {
  block_signals();
  ::pthread_setname_np(::pthread_self(), "rondo-io");
  std::unique_lock lock(mutex_);
  while (!is_ending_) {
    if (const time_point until = held_back_until_; clock::now() < until) {
      for_own_thread_.wait_until(lock, until);
    } else if (!waiters_.empty()) {
      is_parked_ = true;
      for_own_thread_.wait(lock);
      is_parked_ = false;
    } else {
      if (busy_ > 0) expects_waiter_ = false;
      run(lock, never, [this] { return waiters_.empty(); });
    }
  }
  for_waiters_.wait(lock, [this] { return !is_running(); });
  lock.unlock();
  io_.reset();
}

bool event_loop::wait_until(time_point deadline, const std::function<bool()>& done) {
  refuse_forked_child();
  std::unique_lock lock(mutex_);
  if (is_running_here()) raise(errc::would_deadlock, "a handler of a rondo::context cannot wait for that context");
  if (busy_ > 0 && clock::now() - became_busy_ < prompt_wait) expects_waiter_ = true;

  waiter self{.done = &done};
  waiters_.push_back(self);
  interrupt();
  const auto is_over = [&] { return self.is_done || is_ending_; };
  for_waiters_.wait_until(lock, within_wait_limit(deadline), [&] { return is_over() || !is_running(); });
  if (!is_over() && !is_running()) {
    check_waiters();
    if (!self.is_done) run(lock, deadline, [&] { return !self.is_done && clock::now() < deadline; });
  }
  waiters_.erase(waiters_.iterator_to(self));

  held_back_until_ = clock::now() + pause_after_wait;
  if (waiters_.empty() && busy_ > 0) call_own_thread();
  if (waiters_.empty() && is_parked_) for_own_thread_.notify_one();
  return self.is_done;
}

template <class GoOn>
void event_loop::run(std::unique_lock<std::mutex>& lock, time_point deadline, GoOn go_on) {
  runner_ = std::this_thread::get_id();
  do {
    if (io_->stopped()) io_->restart();
    lock.unlock();
    run_one(deadline);
    lock.lock();
    check_waiters();
  } while (!is_ending_ && go_on());
  runner_ = {};
  for_waiters_.notify_all();
}

void event_loop::run_one(time_point deadline) noexcept try {
  const std::size_t ran = deadline == never ? io_->run_one() : io_->run_one_until(deadline);
  // Waits that are all too short to run anything would otherwise keep every thread from doing so.
  if (ran == 0) io_->poll_one();
} catch (...) {
  log_.error("a handler threw, and the context goes on: {}", current_failure().message);
}

void event_loop::check_waiters() noexcept {
  for (waiter& each : waiters_) {
    if (each.is_done || !(*each.done)()) continue;
    each.is_done = true;
    for_waiters_.notify_all();
  }
}

void event_loop::notify() {
  const std::lock_guard lock(mutex_);
  interrupt();
}

// Brings the thread that runs the handlers out of the reactor. `run` restarts the context.
void event_loop::interrupt() {
  if (is_running() && !is_running_here()) io_->stop();
}

void event_loop::count_busy(bool is_busy) {
  const std::lock_guard lock(mutex_);
  busy_ += is_busy ? 1 : -1;
  if (!is_busy) return;
  became_busy_ = clock::now();
  if (!expects_waiter_ && !is_running()) call_own_thread();
}

void event_loop::call_own_thread() {
  held_back_until_ = {};
  for_own_thread_.notify_one();
}

}  // namespace rondo::detail
