#pragma once

#include <rondo/options.hpp>

#include "runtime/verbs/device.hpp"

#include <functional>
#include <optional>

namespace rondo::detail {

/// One port of an adapter, as it is now.
struct ib_port {
  std::string device_name;
  int number = 0;
  /// Why no link can use it, or empty.
  std::string obstacle;
  std::shared_ptr<verbs::device> adapter;
  ibv_port_attr attributes{};
  ibv_gid_entry gid{};

  bool is_roce() const noexcept { return attributes.link_layer == IBV_LINK_LAYER_ETHERNET; }
  /// 0 if the port states a speed that is newer than this code.
  std::uint64_t bits_per_second() const noexcept;
  /// `RoCE v2, GID 1 (::ffff:192.0.2.1)`, or `InfiniBand, LID 7`.
  std::string addressing() const;
};

using device_opener = std::function<std::shared_ptr<verbs::device>(const std::string& name)>;

/// Every port of this host. Throws `rdma_failed` if it has no adapter.
std::vector<ib_port> survey_ports(const options& settings, const device_opener& open = {});

/// The entry at `index`; or for -1 the best: RoCE v2 first, and there IPv4, then routable IPv6, then link-local.
std::optional<ibv_gid_entry> choose_gid(std::span<const ibv_gid_entry> table, int index);

/// The port of the rank that is `local_rank`-th on its host, so that ranks spread over the ports. It is on the kind of
/// network that the peer has chosen; without such a choice InfiniBand comes first. Throws, showing each obstacle, if
/// there is none.
ib_port choose_port(std::vector<ib_port> ports, int local_rank, std::optional<bool> peer_is_roce = {});

inline int mtu_bytes(int mtu) noexcept { return 128 << mtu; }

}  // namespace rondo::detail
