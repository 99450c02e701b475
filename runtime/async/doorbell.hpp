#pragma once

#include "runtime/errors/raise.hpp"
#include "runtime/os/descriptor.hpp"

#include <sys/eventfd.h>

#include <atomic>

namespace rondo::detail {

/// Lets stream callbacks wake one who polls. While that one is awake, ringing costs no system call.
class doorbell {
 public:
  doorbell() : file_(descriptor::open([] { return ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); })) {
    if (!file_) raise_system("creating an eventfd");
  }

  int file() const noexcept { return file_.get(); }

  void ring() noexcept {
    if (state_.exchange(state::rung) == state::asleep) ::eventfd_write(file_.get(), 1);
  }

  /// Comes before looking at what the bell announces. True if it had rung.
  bool silence() noexcept { return state_.load() == state::rung && state_.exchange(state::silent) == state::rung; }

  /// False if it has rung since `silence`. Otherwise the next ring makes `file` readable.
  bool prepare_sleep() noexcept {
    eventfd_t rings = 0;
    ::eventfd_read(file_.get(), &rings);
    state before = state::silent;
    return state_.compare_exchange_strong(before, state::asleep) || before == state::asleep;
  }

 private:
  enum class state : std::uint8_t { silent, rung, asleep };

  descriptor file_;
  std::atomic<state> state_ = state::silent;
};

}  // namespace rondo::detail
