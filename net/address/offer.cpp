#include "net/address/offer.hpp"

#include "net/address/interface_rule.hpp"
#include "net/address/route.hpp"
#include "runtime/errors/raise.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <set>
#include <tuple>

namespace rondo::detail {
namespace {

void append_if_new(std::vector<address>& list, const address& item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

// The names of the interfaces through which the kernel would reach `targets`.
std::set<std::string> interfaces_towards(std::span<const address> targets,
                                         std::span<const network_interface> existing) {
  std::set<std::string> names;
  for (const address& target : targets) {
    const auto owner = std::ranges::find(existing, default_source_for(target), &network_interface::address);
    if (owner != existing.end()) names.insert(owner->name);
  }
  return names;
}

// Docker's own bridge has a group in NCCL's rule. These are its other networks, and those of its kin.
bool is_container_bridge(std::string_view name) {
  const auto prefixes = {"br-", "cni", "podman", "lxcbr", "lxdbr", "veth", "kube-"};
  return std::ranges::any_of(prefixes, [name](std::string_view prefix) { return name.starts_with(prefix); });
}

std::vector<network_interface> interfaces_allowed_by(const options& settings,
                                                     std::span<const network_interface> existing) try {
  return allowed_interfaces(existing, settings.socket_ifname, settings.socket_family);
} catch (const error& trouble) {
  const bool has_list = !settings.socket_ifname.empty();
  raise(errc::no_such_interface, "{} allows nothing: {}",
        has_list ? "RONDO_SOCKET_IFNAME (or NCCL_SOCKET_IFNAME)" : "RONDO_SOCKET_FAMILY (or NCCL_SOCKET_FAMILY)",
        trouble.what());
}

}  // namespace

std::vector<address> addresses_to_offer(const options& settings, std::span<const address> root, std::uint16_t port) {
  const std::vector<network_interface> existing = list_interfaces();
  std::vector<network_interface> chosen = interfaces_allowed_by(settings, existing);
  if (!root.empty() && std::ranges::all_of(root, &address::is_loopback)) {
    chosen = allowed_interfaces(existing, "=lo", settings.socket_family);
    std::erase_if(chosen, [](const network_interface& each) { return !each.address.is_loopback(); });
    if (chosen.empty()) raise(errc::no_such_interface, "the root is on loopback, but `lo` has no loopback address");
  }
  // Nobody has these reserved addresses, so only a default route leads there.
  const std::array far_away{address::parse("240.0.0.1:9"), address::parse("[3fff::1]:9")};
  const std::set<std::string> to_root = interfaces_towards(root, existing);
  const std::set<std::string> to_anywhere = interfaces_towards(far_away, existing);
  // A link-local address reaches one link at most, however good its interface is.
  std::ranges::stable_sort(chosen, {}, [&](const network_interface& each) {
    const interface_group group = group_of(each, root);
    return std::tuple(each.address.is_loopback(), each.address.is_link_local(), group != interface_group::infiniband,
                      !to_root.contains(each.name), group, !to_anywhere.contains(each.name),
                      is_container_bridge(each.name));
  });

  std::vector<address> offer;
  for (const network_interface& each : chosen) append_if_new(offer, each.address.with_port(port));
  return offer;
}

std::vector<address> ways_to_reach(std::string_view offered) {
  if (!offered.starts_with('[')) return {address::parse(offered)};
  const auto [host, port] = split_host_port(offered);
  const address remote = address::parse(join_host_port(host.substr(0, host.find('%')), port.value_or(0)));
  if (remote.family() != address_family::ipv6 || !remote.is_link_local()) return {remote};

  std::vector<address> ways;
  for (const network_interface& each : list_interfaces(address_family::ipv6)) {
    if (each.address.is_link_local()) append_if_new(ways, remote.with_scope(each.address.scope()));
  }
  return ways;
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  if (::gethostname(name.data(), name.size()) != 0) raise_system("reading the host's name");
  return name.data();
}

}  // namespace rondo::detail
