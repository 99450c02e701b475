#pragma once

#include "apps/run/posix.hpp"

#include <poll.h>

#include <string>
#include <string_view>

namespace rondo_run {

/// Writes to a pipe without ever waiting for its reader. `SIGPIPE` must be blocked.
class pipe_writer {
 public:
  pipe_writer() = default;
  explicit pipe_writer(unique_fd pipe) : pipe_(std::move(pipe)) {
    checked("cannot set up a pipe", [&] { return ::fcntl(pipe_.get(), F_SETFL, O_NONBLOCK); });
  }

  bool is_open() const noexcept { return pipe_.get() >= 0; }
  bool is_flushed() const noexcept { return waiting_.empty(); }
  /// What to wait for before the next `flush`.
  pollfd watched() const noexcept { return {is_flushed() ? -1 : pipe_.get(), POLLOUT, 0}; }

  void write(std::string_view bytes) {
    if (is_open()) waiting_ += bytes;
    flush();
  }

  /// Closes if the reader has gone.
  void flush() {
    if (is_flushed()) return;
    const ssize_t count = ::write(pipe_.get(), waiting_.data(), waiting_.size());
    if (count >= 0) waiting_.erase(0, count);
    if (count < 0 && errno != EAGAIN) *this = {};
  }

 private:
  unique_fd pipe_;
  std::string waiting_;
};

}  // namespace rondo_run
