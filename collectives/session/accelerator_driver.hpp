#pragma once

#include "collectives/engine/accelerator.hpp"
#include "net/link/message_limits.hpp"
#include "runtime/log/logger.hpp"

#include <boost/asio/any_io_executor.hpp>

namespace rondo::detail {

/// How a session, which links with no GPU library, finds the one behind a `device_stream`.
class accelerator_driver {
 public:
  accelerator_driver(const accelerator_driver&) = delete;
  accelerator_driver& operator=(const accelerator_driver&) = delete;

  /// The one device that holds all of `buffers`, or `preferred` if any would do. Throws if they or their streams cannot
  /// be used. It may block.
  virtual int locate(std::span<const const_buffer_view> buffers, std::optional<int> preferred) const = 0;

  virtual std::shared_ptr<accelerator> attach(int device, const boost::asio::any_io_executor& executor,
                                              link_table& links, const message_limits& limits, logger log) const = 0;

 protected:
  accelerator_driver() = default;
  ~accelerator_driver() = default;
};

}  // namespace rondo::detail
