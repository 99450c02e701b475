#pragma once

#include <chrono>
#include <ctime>

namespace rondo::detail {

using clock = std::chrono::steady_clock;
using time_point = clock::time_point;

inline constexpr time_point never = time_point::max();

/// Several times cheaper than `clock::now`, but it moves only every few milliseconds.
inline time_point coarse_now() noexcept {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return time_point(std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec));
}

/// `start + delay`, or `never` for a delay too long to add.
inline time_point later_by(time_point start, std::chrono::milliseconds delay) {
  return start != never && delay < std::chrono::years(100) ? start + std::max(delay, delay.zero()) : never;
}

}  // namespace rondo::detail
