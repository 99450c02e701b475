#pragma once

#include "runtime/os/processor.hpp"

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace rondo::detail {

/// A mutex that threads get in the order in which they ask. With `std::mutex`, a thread that unlocks and soon locks
/// again wins every time against one that first has to wake up.
class fair_mutex {
 public:
  void lock() {
    const std::uint32_t ticket = next_ticket_++;
    if (now_serving_ != ticket) wait_for(ticket);
  }

  void unlock() {
    if (++now_serving_ != next_ticket_) wake_waiters();
  }

  /// For its holder: whether another thread is waiting for it.
  bool is_wanted() const noexcept {
    return next_ticket_.load(std::memory_order_relaxed) != now_serving_.load(std::memory_order_relaxed) + 1;
  }

 private:
  static constexpr int most_spins = 128;

  [[gnu::noinline]] void wait_for(std::uint32_t ticket) {
    // A holder that polls lets go as soon as it sees a waiter, which is sooner than a sleep would end.
    for (int spins = 0; spins < most_spins; ++spins) {
      if (now_serving_ == ticket) return;
      relax();
    }
    std::unique_lock lock(sleep_mutex_);
    served_.wait(lock, [&] { return now_serving_ == ticket; });
  }

  [[gnu::noinline]] void wake_waiters() {
    {
      const std::lock_guard nobody_is_about_to_sleep(sleep_mutex_);
    }
    served_.notify_all();
  }

  std::atomic<std::uint32_t> next_ticket_ = 0;
  std::atomic<std::uint32_t> now_serving_ = 0;
  std::mutex sleep_mutex_;
  std::condition_variable served_;
};

}  // namespace rondo::detail
