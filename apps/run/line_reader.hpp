#pragma once

#include "apps/run/posix.hpp"

#include <string>
#include <string_view>

namespace rondo_run {

/// A rank that never ends its line must not use up the host's memory.
inline constexpr std::size_t longest_line = 16 << 20;

/// Cuts what it reads into lines, and breaks those that are longer than its limit.
class line_reader {
 public:
  explicit line_reader(unique_fd source, std::size_t limit = longest_line)
      : source_(std::move(source)), limit_(limit) {}

  int source() const noexcept { return source_.get(); }
  bool is_open() const noexcept { return source() >= 0; }

  /// Reads once, and calls `take` with each line that is then whole. Closes at the end of the stream.
  template <class Take>
  void read(Take take) {
    std::array<char, 64 << 10> buffer;
    const ssize_t count = checked("cannot read a pipe", [&] { return ::read(source(), buffer.data(), buffer.size()); });
    for (const char letter : std::string_view(buffer.data(), count)) {
      if (letter == '\n' || line_.size() == limit_) end_line(take);
      if (letter != '\n') line_ += letter;
    }
    if (count == 0) close(take);
  }

  /// Calls `take` with a last line that has no end.
  template <class Take>
  void close(Take take) {
    source_ = {};
    if (!line_.empty()) end_line(take);
  }

 private:
  template <class Take>
  void end_line(Take& take) {
    take(std::string_view(line_));
    line_.clear();
  }

  unique_fd source_;
  std::size_t limit_;
  std::string line_;
};

}  // namespace rondo_run
