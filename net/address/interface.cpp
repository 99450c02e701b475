#include <rondo/interface.hpp>

#include "net/address/interface_rule.hpp"
#include "net/address/native.hpp"
#include "runtime/errors/raise.hpp"
#include "runtime/settings/values.hpp"

#include <ifaddrs.h>
#include <net/if.h>
// After glibc's, to which it then only adds.
#include <linux/if.h>

#include <algorithm>
#include <bit>
#include <memory>

namespace rondo {
namespace {

bool is_usable_entry(const ifaddrs& entry) {
  // IFF_RUNNING follows the carrier by up to a second, and a job that starts in that time would lose a card.
  const bool has_carrier =
      (entry.ifa_flags & IFF_RUNNING) != 0 || (entry.ifa_flags & (IFF_LOWER_UP | IFF_DORMANT)) == IFF_LOWER_UP;
  return has_carrier && entry.ifa_addr != nullptr && entry.ifa_netmask != nullptr &&
         (entry.ifa_addr->sa_family == AF_INET || entry.ifa_addr->sa_family == AF_INET6);
}

network_interface interface_of_entry(const ifaddrs& entry) {
  const socklen_t size = entry.ifa_addr->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  network_interface result{entry.ifa_name, {entry.ifa_addr, size}};
  const address mask(entry.ifa_netmask, size);
  for (const std::uint8_t bits : detail::host_bytes(mask)) result.prefix_length += std::popcount(bits);
  return result;
}

}  // namespace

bool network_interface::contains(const rondo::address& remote) const noexcept {
  if (remote.family() != address.family()) return false;
  // Every link has the same link-local subnet, so only the scope tells them apart.
  if (remote.scope() != 0 && remote.scope() != address.scope()) return false;
  const auto ours = detail::host_bytes(address);
  const auto theirs = detail::host_bytes(remote);
  const auto [left, right] = std::ranges::mismatch(ours, theirs);
  if (left == ours.end()) return true;
  return 8 * (left - ours.begin()) + std::countl_zero(static_cast<std::uint8_t>(*left ^ *right)) >= prefix_length;
}

std::vector<network_interface> list_interfaces(address_family family) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) detail::raise_system("listing the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> entries(first, ::freeifaddrs);

  std::vector<network_interface> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (is_usable_entry(*entry)) found.push_back(interface_of_entry(*entry));
  }
  std::erase_if(found, [family](const auto& each) { return !detail::is_of_family(each.address, family); });
  return found;
}

std::vector<network_interface> interfaces_in_subnet(const address& remote) {
  std::vector<network_interface> found = list_interfaces();
  std::erase_if(found, [&](const network_interface& each) { return !each.contains(remote); });
  return found;
}

std::vector<network_interface> find_interfaces(std::string_view ifname, address_family family,
                                               std::span<const address> root) {
  std::vector<network_interface> found = detail::allowed_interfaces(list_interfaces(), ifname, family);
  if (detail::without_blanks(ifname).empty()) {
    const auto group = [root](const network_interface& each) { return detail::group_of(each, root); };
    const detail::interface_group best = group(std::ranges::min(found, {}, group));
    std::erase_if(found, [&](const network_interface& each) { return group(each) != best; });
  }
  return found;
}

}  // namespace rondo
