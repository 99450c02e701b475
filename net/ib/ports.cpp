#include "net/ib/ports.hpp"

#include <rondo/rdma.hpp>

#include "runtime/settings/adapter_filter.hpp"

#include <fmt/format.h>

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <bit>

namespace rondo::detail {
namespace {

int merit_of(const ibv_gid_entry& entry) {
  if (entry.gid_type != IBV_GID_TYPE_ROCE_V2) return 0;
  const auto ip = std::bit_cast<in6_addr>(entry.gid);
  const bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&ip);
  const bool is_link_local = is_ipv4 ? ip.s6_addr[12] == 169 && ip.s6_addr[13] == 254 : IN6_IS_ADDR_LINKLOCAL(&ip);
  return is_link_local ? 1 : is_ipv4 ? 3 : 2;
}

// Fills in the rest of `port`, and returns its obstacle.
std::string examine_port(ib_port& port, const options& settings) {
  if (!adapter_filter::parse({"options.ib_hca", settings.ib_hca}).allows(port.device_name, port.number))
    return fmt::format("RONDO_IB_HCA={} leaves it out", settings.ib_hca);
  port.attributes = port.adapter->query_port(port.number);
  if (port.attributes.state != IBV_PORT_ACTIVE)
    return fmt::format("it is {}", verbs::ibv().port_state_str(port.attributes.state));
  // Job scripts set an index for NCCL whatever the fabric, since it too applies it to RoCE alone.
  const int index = port.is_roce() ? settings.ib_gid_index : -1;
  const std::optional<ibv_gid_entry> gid = choose_gid(port.adapter->query_gids(port.number), index);
  if (!gid && index < 0) return "it has no GID";
  if (!gid) return fmt::format("it has no GID at RONDO_IB_GID_INDEX={}", index);
  port.gid = *gid;
  return {};
}

}  // namespace

std::uint64_t ib_port::bits_per_second() const noexcept {
  // Each has one bit set, whose position is the index here.
  constexpr std::array<std::uint64_t, 5> lanes{1, 4, 8, 12, 2};
  constexpr std::array<std::uint64_t, 8> lane_megabits{2'500, 5'000, 10'000, 10'000, 14'000, 25'000, 50'000, 100'000};
  const std::size_t width = std::countr_zero(attributes.active_width);
  const std::size_t speed = std::countr_zero(attributes.active_speed);
  return width < lanes.size() && speed < lane_megabits.size() ? lanes[width] * lane_megabits[speed] * 1'000'000 : 0;
}

std::string ib_port::addressing() const {
  if (!is_roce()) return fmt::format("InfiniBand, LID {}", attributes.lid);
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(AF_INET6, &gid.gid, text.data(), text.size());
  return fmt::format("RoCE v{}, GID {} ({})", gid.gid_type == IBV_GID_TYPE_ROCE_V2 ? 2 : 1, gid.gid_index, text.data());
}

std::vector<ib_port> survey_ports(const options& settings, const device_opener& open) {
  std::vector<ib_port> ports;
  for (const std::string& name : verbs::device::names()) {
    try {
      const std::shared_ptr<verbs::device> adapter = open ? open(name) : std::make_shared<verbs::device>(name);
      for (int number = 1; number <= adapter->ports(); ++number) {
        ib_port port{.device_name = name, .number = number, .adapter = adapter};
        port.obstacle = examine_port(port, settings);
        ports.push_back(std::move(port));
      }
    } catch (const error& trouble) {
      ports.push_back({.device_name = name, .obstacle = trouble.what()});
    }
  }
  return ports;
}

std::optional<ibv_gid_entry> choose_gid(std::span<const ibv_gid_entry> table, int index) {
  const auto chosen = index < 0
                          ? std::ranges::max_element(table, {}, merit_of)
                          : std::ranges::find(table, static_cast<std::uint32_t>(index), &ibv_gid_entry::gid_index);
  return chosen == table.end() ? std::nullopt : std::optional(*chosen);
}

ib_port choose_port(std::vector<ib_port> ports, int local_rank, std::optional<bool> peer_is_roce) {
  const bool has_infiniband =
      std::ranges::any_of(ports, [](const ib_port& port) { return port.obstacle.empty() && !port.is_roce(); });
  const bool wants_roce = peer_is_roce.value_or(!has_infiniband);
  std::vector<std::string> obstacles;
  for (ib_port& port : ports) {
    if (port.obstacle.empty() && port.is_roce() != wants_roce)
      port.obstacle = fmt::format("the other end is on {}", wants_roce ? "RoCE" : "InfiniBand");
    if (port.obstacle.empty()) continue;
    obstacles.push_back(port.number == 0 ? port.obstacle
                                         : fmt::format("{} port {}: {}", port.device_name, port.number, port.obstacle));
  }
  std::erase_if(ports, [](const ib_port& port) { return !port.obstacle.empty(); });
  if (ports.empty()) raise(errc::rdma_failed, "no RDMA port is usable ({})", fmt::join(obstacles, "; "));
  // One port of each adapter comes before the second of any, since an adapter's ports share its bus.
  std::ranges::stable_sort(ports, {}, &ib_port::number);
  return ports[local_rank % ports.size()];
}

}  // namespace rondo::detail

std::vector<rondo::rdma_port> rondo::list_rdma_ports(const options& settings) {
  std::vector<rdma_port> listed;
  for (const detail::ib_port& port : detail::survey_ports(settings)) {
    const bool usable = port.obstacle.empty();
    listed.push_back({port.device_name, port.number, usable,
                      usable
                          ? fmt::format("{}, MTU {}", port.addressing(), detail::mtu_bytes(port.attributes.active_mtu))
                          : port.obstacle});
  }
  return listed;
}
