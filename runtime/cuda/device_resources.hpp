#pragma once

#include "runtime/cuda/memory_pool.hpp"
#include "runtime/cuda/submitter.hpp"

namespace rondo::detail {

/// What the communicators of one `io_context` share of one device.
struct device_resources {
  explicit device_resources(int device) : cleanup(device), work(device) {}
  device_resources(const device_resources&) = delete;
  device_resources& operator=(const device_resources&) = delete;
  ~device_resources() {
    if (cleanup.has_thread()) cleanup.post([this] { memory.close(); });
  }

  memory_pool memory;
  /// Letting go of something may wait for all of the user's streams, so it must not stand in the way of work.
  submitter cleanup;
  /// It may post to `cleanup`, and so stops first.
  submitter work;
};

}  // namespace rondo::detail
