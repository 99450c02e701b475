#pragma once

#include <rondo/detail/completion.hpp>

#include <atomic>
#include <mutex>
#include <vector>

namespace rondo::detail {

/// Completes successful calls in the order in which they ended, whichever threads ended them. No thread waits for
/// another: one that finds a flush under way leaves its calls to that.
class completion_queue {
 public:
  void push(completion<> done) {
    const std::lock_guard held(mutex_);
    waiting_.push_back(std::move(done));
    is_idle_.store(false, std::memory_order_relaxed);
  }

  /// Whether every call that was pushed has been completed.
  bool is_idle() const noexcept { return is_idle_.load(std::memory_order_acquire); }

  void flush() noexcept {
    std::unique_lock held(mutex_);
    if (std::exchange(is_flushing_, true)) return;
    while (!waiting_.empty()) {
      flushed_.swap(waiting_);
      held.unlock();
      for (completion<>& done : flushed_) done.succeed();
      flushed_.clear();
      held.lock();
    }
    is_flushing_ = false;
    is_idle_.store(true, std::memory_order_release);
  }

 private:
  std::mutex mutex_;
  std::vector<completion<>> waiting_;
  /// Belongs to the thread that flushes.
  std::vector<completion<>> flushed_;
  bool is_flushing_ = false;
  std::atomic<bool> is_idle_ = true;
};

}  // namespace rondo::detail
