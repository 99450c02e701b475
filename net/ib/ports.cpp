#include "net/ib/ports.hpp"

#include <rondo/rdma.hpp>

#include "net/address/native.hpp"
#include "runtime/settings/adapter_filter.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <arpa/inet.h>

#include <algorithm>
#include <bit>

namespace rondo::detail {
namespace {

constexpr int ipv4_mapping_bits = 96;
constexpr std::uint16_t full_membership = 0x8000;

bool maps_ipv4(const ibv_gid& gid) {
  const auto ip = std::bit_cast<in6_addr>(gid);
  return IN6_IS_ADDR_V4MAPPED(&ip);
}

address ip_of(const ibv_gid& gid) {
  return from_host_bytes(std::span(gid.raw).subspan(maps_ipv4(gid) ? ipv4_mapping_bits / 8 : 0), 0);
}

const network_interface* interface_with(const ibv_gid& gid, std::span<const network_interface> interfaces) {
  const address ip = ip_of(gid);
  const auto found = std::ranges::find_if(interfaces, [&](const network_interface& each) {
    return std::ranges::equal(host_bytes(each.address), host_bytes(ip));
  });
  return found == interfaces.end() ? nullptr : &*found;
}

// Every link has the same link-local subnet, so that one says nothing.
std::uint8_t prefix_length_of(const ibv_gid& gid, std::span<const network_interface> interfaces) {
  const network_interface* const home = interface_with(gid, interfaces);
  if (home == nullptr || home->address.is_link_local()) return 0;
  return home->prefix_length + (maps_ipv4(gid) ? ipv4_mapping_bits : 0);
}

// 0 if the port states a width that is newer than this code.
std::uint64_t rate_of(const ibv_port_attr& port) noexcept {
  // Each has one bit set, whose position is the index here.
  constexpr std::array<std::uint64_t, 5> lanes{1, 4, 8, 12, 2};
  constexpr std::array<std::uint64_t, 8> lane_megabits{2'500, 5'000, 10'000, 10'000, 14'000, 25'000, 50'000, 100'000};
  const std::size_t width = std::countr_zero(port.active_width);
  const std::size_t speed = std::countr_zero(port.active_speed);
  return width < lanes.size() && speed < lane_megabits.size() ? lanes[width] * lane_megabits[speed] * 1'000'000 : 0;
}

// Two limited members of a partition cannot talk to each other, so such a key is the last resort.
std::optional<int> choose_pkey(const ib_port& port, int table_size, int wanted) {
  std::optional<int> limited;
  for (int index = std::max(wanted, 0); index < (wanted < 0 ? table_size : wanted + 1); ++index) {
    const std::uint16_t key = port.adapter->query_pkey(port.address.number, index);
    if (key > full_membership) return index;
    if (key % full_membership != 0 && !limited) limited = index;
  }
  return limited;
}

// Fills in the rest of `port`, and returns its obstacle.
std::string examine_port(ib_port& port, const options& settings, std::span<const network_interface> interfaces) {
  port_address& address = port.address;
  if (!adapter_filter::parse({"options.ib_hca", settings.ib_hca}).allows(address.adapter, address.number))
    return fmt::format("RONDO_IB_HCA={} leaves it out", settings.ib_hca);
  const ibv_port_attr state = port.adapter->query_port(address.number);
  if (state.state != IBV_PORT_ACTIVE) return fmt::format("it is {}", verbs::ibv().port_state_str(state.state));
  address.is_roce = state.link_layer == IBV_LINK_LAYER_ETHERNET;
  address.needs_global_route = (state.flags & IBV_QPF_GRH_REQUIRED) != 0;
  address.mtu = state.active_mtu;
  address.lid = state.lid;
  address.bits_per_second = rate_of(state);
  address.longest_write = state.max_msg_sz;

  // Job scripts set an index for NCCL whatever the fabric, since it too applies it to RoCE alone.
  const int index = address.is_roce ? settings.ib_gid_index : -1;
  const std::optional<ibv_gid_entry> gid = choose_gid(port.adapter->query_gids(address.number), index, interfaces);
  if (!gid && index < 0) return "it has no GID";
  if (!gid) return fmt::format("it has no GID at RONDO_IB_GID_INDEX={}", index);
  port.gid = *gid;
  address.gid = std::to_array(gid->gid.raw);
  if (address.is_roce) address.prefix_length = prefix_length_of(gid->gid, interfaces);

  const std::optional<int> pkey_index = choose_pkey(port, state.pkey_tbl_len, settings.ib_pkey);
  if (!pkey_index && settings.ib_pkey < 0) return "it has no partition key";
  if (!pkey_index) return fmt::format("it has no partition key at the index RONDO_IB_PKEY={}", settings.ib_pkey);
  port.pkey_index = *pkey_index;
  address.pkey = port.adapter->query_pkey(address.number, *pkey_index);
  return {};
}

}  // namespace

std::string ib_port::addressing() const {
  constexpr std::uint16_t default_pkey = 0xffff;
  const std::string partition =
      address.pkey == default_pkey ? "" : fmt::format(", partition key {:#06x}", address.pkey);
  if (!address.is_roce) return fmt::format("InfiniBand, LID {}{}", address.lid, partition);
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(AF_INET6, &gid.gid, text.data(), text.size());
  return fmt::format("RoCE v{}, GID {} ({}){}", gid.gid_type == IBV_GID_TYPE_ROCE_V2 ? 2 : 1, gid.gid_index,
                     text.data(), partition);
}

std::vector<ib_port> survey_ports(const options& settings, const device_opener& open) {
  if (settings.ib_disable) raise(errc::rdma_failed, "NCCL_IB_DISABLE is set, or options::ib_disable");
  const std::vector<std::string> names = verbs::device::names();
  const std::vector<network_interface> interfaces = list_interfaces();
  std::vector<ib_port> ports;
  for (const std::string& name : names) {
    try {
      const std::shared_ptr<verbs::device> adapter = open ? open(name) : std::make_shared<verbs::device>(name);
      for (int number = 1; number <= adapter->ports(); ++number) {
        ib_port port{.address = {name, static_cast<std::uint8_t>(number)}, .adapter = adapter};
        port.obstacle = examine_port(port, settings, interfaces);
        ports.push_back(std::move(port));
      }
    } catch (const error& trouble) {
      ib_port& unusable = ports.emplace_back();
      unusable.address.adapter = name;
      unusable.obstacle = trouble.what();
    }
  }
  return ports;
}

std::vector<ib_port> usable_ports(const options& settings, const device_opener& open) {
  std::vector<ib_port> usable;
  std::vector<std::string> obstacles;
  for (ib_port& port : survey_ports(settings, open)) {
    if (port.obstacle.empty()) {
      usable.push_back(std::move(port));
    } else {
      obstacles.push_back(port.address.number == 0 ? port.obstacle : port.address.name() + ": " + port.obstacle);
    }
  }
  if (usable.empty()) raise(errc::rdma_failed, "no RDMA port is usable ({})", fmt::join(obstacles, "; "));
  std::ranges::stable_sort(usable, {}, [](const ib_port& port) { return port.address.number; });
  return usable;
}

std::optional<ibv_gid_entry> choose_gid(std::span<const ibv_gid_entry> table, int index,
                                        std::span<const network_interface> interfaces) {
  const auto merit_of = [&](const ibv_gid_entry& entry) {
    if (entry.gid_type != IBV_GID_TYPE_ROCE_V2) return std::array{false, false, false, false};
    const bool is_routable = !ip_of(entry.gid).is_link_local();
    return std::array{true, interface_with(entry.gid, interfaces) != nullptr, is_routable,
                      is_routable && maps_ipv4(entry.gid)};
  };
  const auto chosen = index < 0
                          ? std::ranges::max_element(table, {}, merit_of)
                          : std::ranges::find(table, static_cast<std::uint32_t>(index), &ibv_gid_entry::gid_index);
  return chosen == table.end() ? std::nullopt : std::optional(*chosen);
}

}  // namespace rondo::detail

std::vector<rondo::rdma_port> rondo::list_rdma_ports(const options& settings) {
  std::vector<rdma_port> listed;
  for (const detail::ib_port& port : detail::survey_ports(settings)) {
    const bool usable = port.obstacle.empty();
    listed.push_back(
        {port.address.adapter, port.address.number, usable,
         usable ? fmt::format("{}, MTU {}", port.addressing(), detail::mtu_bytes(port.address.mtu)) : port.obstacle});
  }
  return listed;
}
