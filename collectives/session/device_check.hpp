#pragma once

#include <rondo/detail/request.hpp>

#include "runtime/async/stream_future.hpp"

namespace rondo::detail {

class session;

/// What asking the GPU about some calls came to.
struct device_check {
  stream_future streams_reached;
  /// Why the calls cannot run. They fail alone.
  std::shared_ptr<const failure> rejection;
};

/// Finds the device that holds the calls' buffers, and has `core` serve it. It calls the device's library, which may
/// block, so it comes before the session's mutex is taken.
device_check check_device(session& core, std::span<const request> calls);

inline bool has_stream(const request& what) noexcept { return what.input.stream() || what.output.stream(); }

}  // namespace rondo::detail
