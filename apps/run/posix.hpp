#pragma once

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <span>
#include <string>
#include <system_error>
#include <utility>

namespace rondo_run {

/// Makes a system call, again if a signal interrupts it, and throws if it fails.
template <class Call>
auto checked(const char* action, Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  if (result < 0) throw std::system_error(errno, std::generic_category(), action);
  return result;
}

class unique_fd {
 public:
  unique_fd() = default;
  explicit unique_fd(int number) noexcept : number_(number) {}
  unique_fd(unique_fd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  unique_fd& operator=(unique_fd other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~unique_fd() {
    if (number_ >= 0) ::close(number_);
  }

  int get() const noexcept { return number_; }

 private:
  int number_ = -1;
};

struct pipe_ends {
  unique_fd read;
  unique_fd write;
};

inline pipe_ends open_pipe(int flags = 0) {
  std::array<int, 2> ends{};
  checked("cannot open a pipe", [&] { return ::pipe2(ends.data(), O_CLOEXEC | flags); });
  return {unique_fd(ends[0]), unique_fd(ends[1])};
}

/// Makes the standard `stream` a copy of `fd`.
inline void redirect(int stream, int fd) {
  checked("cannot redirect a stream", [&] { return ::dup2(fd, stream); });
}

/// Waits as `poll` does, and returns whether anything is ready.
inline bool wait_for(std::span<pollfd> events, int timeout_ms) {
  return checked("cannot wait", [&] { return ::poll(events.data(), events.size(), timeout_ms); }) > 0;
}

// NOLINTBEGIN(concurrency-mt-unsafe): rondo-run has one thread.
inline void set_variable(const std::string& name, const std::string& value) {
  checked("cannot set a variable", [&] { return ::setenv(name.c_str(), value.c_str(), 1); });
}

/// Empty if it is not set.
inline std::string find_variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace rondo_run
