#pragma once

#include "runtime/os/clock.hpp"

#include <algorithm>

namespace rondo::detail {

/// A deadline that a condition variable can take. A standard library that was built for an old glibc, as conda's is,
/// converts it to the system clock. `never` would overflow there, and the wait would spin with the mutex held.
inline time_point within_wait_limit(time_point deadline) noexcept {
  return std::min(deadline, time_point(std::chrono::years(100)));
}

}  // namespace rondo::detail
