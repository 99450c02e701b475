#pragma once

#include "net/link/link_table.hpp"
#include "net/link/message_limits.hpp"
#include "runtime/cuda/device_resources.hpp"
#include "runtime/cuda/private_stream.hpp"
#include "runtime/log/logger.hpp"

namespace rondo::detail {

struct size_limits {
  message_limits message;
  /// The longest payload. One that is longer than a message crosses a wire in fragments.
  std::size_t payload;
};

/// What the device links of one rank share.
struct link_environment {
  link_environment(device_resources& shared, link_table& table, size_limits limits, logger messages)
      : device(shared), links(table), largest(std::move(limits)), log(std::move(messages)) {}

  device_resources& device;
  link_table& links;
  size_limits largest;
  logger log;
  std::shared_ptr<doorbell> bell = std::make_shared<doorbell>();
  /// Payloads leave on one stream, while the other takes in and reduces what has arrived.
  private_stream copies_out{device.work, bell};
  private_stream arrivals{device.work, bell};
};

}  // namespace rondo::detail
