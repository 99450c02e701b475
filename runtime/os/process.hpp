#pragma once

#include <pthread.h>

#include <atomic>

namespace rondo::detail {

/// Remembers in which process an object was made. Asking costs no system call.
class home_process {
 public:
  home_process() noexcept {
    [[maybe_unused]] static const int hooked = ::pthread_atfork(nullptr, nullptr, [] { ++forks; });
  }

  /// True in a forked child. Its copy of the object has lost its threads, and may be locked for good.
  bool is_inherited() const noexcept { return forks_at_birth_ != forks.load(std::memory_order_relaxed); }

 private:
  static inline std::atomic<unsigned> forks = 0;
  unsigned forks_at_birth_ = forks;
};

}  // namespace rondo::detail
