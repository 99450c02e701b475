#pragma once

#include <rondo/interface.hpp>
#include <rondo/options.hpp>

#include "net/ib/port_address.hpp"
#include "runtime/verbs/device.hpp"

#include <functional>
#include <optional>

namespace rondo::detail {

/// One port of an adapter, as it was when surveyed.
struct ib_port {
  port_address address;
  /// Why no link can use it, or empty.
  std::string obstacle;
  std::shared_ptr<verbs::device> adapter;
  ibv_gid_entry gid{};
  std::uint16_t pkey_index = 0;

  /// `RoCE v2, GID 1 (::ffff:192.0.2.1)`, or `InfiniBand, LID 7`.
  std::string addressing() const;
};

using device_opener = std::function<std::shared_ptr<verbs::device>(const std::string& name)>;

/// Every port of this host. Throws `rdma_failed` if it has no adapter.
std::vector<ib_port> survey_ports(const options& settings, const device_opener& open = {});

/// Those that have no obstacle, with one port of each adapter before the second of any, since an adapter's ports share
/// its bus. Throws, showing each obstacle, if there is none.
std::vector<ib_port> usable_ports(const options& settings, const device_opener& open = {});

/// The entry at `index`; or for -1 the best. RoCE v2 comes first. Then an address of `interfaces` does, since the table
/// also has those of other network namespaces. Then IPv4, routable IPv6 and link-local addresses follow in that order.
std::optional<ibv_gid_entry> choose_gid(std::span<const ibv_gid_entry> table, int index,
                                        std::span<const network_interface> interfaces);

}  // namespace rondo::detail
