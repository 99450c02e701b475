#pragma once

#include <rondo/version.hpp>

#include <chrono>
#include <cstdint>
#include <optional>

namespace rondo {

struct failure;

/// The deadline of an operation that may wait for ever, such as a server's receive of its next request.
inline constexpr std::chrono::steady_clock::time_point no_deadline = std::chrono::steady_clock::time_point::max();

/// What a call may take after its arguments, as in `{.deadline = soon, .tag = 7}`.
struct call_options {
  /// When the operation fails unless it has finished. It replaces `options::timeout`. The communicator fails with it,
  /// unless it has a `key` or `fail_alone`.
  std::optional<std::chrono::steady_clock::time_point> deadline = {};
  /// A collective's must be the same on all ranks. A receive matches only a send with its tag.
  std::uint64_t tag = 0;
  /// Makes a collective on host memory match the other ranks' calls with this key, in whatever order they start.
  /// Its deadline, its cancellation or a mismatch then fails only the calls with this key. A key may be used again
  /// once every rank's call with it has completed.
  std::optional<std::uint64_t> key = {};
  /// For a send or a receive on host memory: its deadline or its cancellation fails this call, not the communicator.
  /// A send that fails also fails the receive that has matched it. A message that has not been received by the send's
  /// deadline is dropped.
  bool fail_alone = false;
  /// If the operation fails, its diagnosis is written here, since a handler gets only the code. It must stay valid as
  /// long as a buffer. A call that yields a communicator ignores it: see `communicator::failure`.
  failure* diagnosis = nullptr;
};

}  // namespace rondo
