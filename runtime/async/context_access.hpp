#pragma once

#include <rondo/context.hpp>

#include <chrono>
#include <functional>

namespace rondo::detail {

struct context_access {
  /// Waits as a future does, for a condition that a handler brings about. Returns false if the deadline comes first.
  /// `done` is called between handlers, perhaps on another thread. It must not block, throw, or start operations.
  /// Inside a handler this throws `would_deadlock`.
  static bool wait_until(context& home, std::chrono::steady_clock::time_point deadline,
                         const std::function<bool()>& done);
};

}  // namespace rondo::detail
