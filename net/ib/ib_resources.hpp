#pragma once

#include "net/ib/ib_link.hpp"
#include "runtime/async/io_core.hpp"

namespace rondo::detail {

/// What the RDMA links of one communicator share, and are made of. Use it on the switchboard's strand.
class ib_resources {
 public:
  /// Each link gets `shape`, fitted to its ports.
  ib_resources(asio::any_io_executor executor, options settings, logger log,
               std::shared_ptr<const memory_registry> registered, ib_shape shape);

  const options& settings() const noexcept { return settings_; }

  /// The usable ports, as surveyed no earlier than about `since`. Throws if no link can be made.
  std::vector<ib_port> ports(time_point since = time_point::min());

  rail make_rail(const ib_port& own, const port_address& peer, const ib_shape& shape,
                 verbs::completion_set& completions) const;
  /// Its rails are not yet connected.
  std::unique_ptr<ib_link> make_link(std::span<const ib_port> own, std::span<const port_address> peer,
                                     std::span<const port_pair> pairs);

 private:
  asio::any_io_executor executor_;
  options settings_;
  logger log_;
  std::shared_ptr<const memory_registry> registered_;
  ib_shape shape_;
  std::vector<ib_port> ports_;
  time_point surveyed_at_;
  std::shared_ptr<ring_allocator> rings_ = std::make_shared<ring_allocator>();
  /// It ends with the last link.
  std::weak_ptr<verbs::completion_set> completions_;
};

}  // namespace rondo::detail
