#pragma once

#include <algorithm>
#include <chrono>
#include <limits>

namespace rondo_run {

/// A time to wait for with `poll`. The default one never comes.
class deadline {
  using clock = std::chrono::steady_clock;

 public:
  deadline() = default;
  explicit deadline(std::chrono::duration<double> from_now)
      : time_(clock::now() + std::chrono::ceil<clock::duration>(from_now)) {}

  bool has_passed() const { return clock::now() >= time_; }

  int milliseconds_left() const {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(time_ - clock::now());
    return static_cast<int>(std::clamp<long>(left.count(), 0, std::numeric_limits<int>::max()));
  }

  auto operator<=>(const deadline&) const = default;

 private:
  clock::time_point time_ = clock::time_point::max();
};

}  // namespace rondo_run
