#include "net/address/interface_rule.hpp"

#include "net/address/native.hpp"
#include "net/address/text.hpp"
#include "runtime/errors/raise.hpp"
#include "runtime/settings/values.hpp"

#include <algorithm>

namespace rondo::detail {
namespace {

bool ifname_allows(std::string_view ifname, std::string_view name) {
  const auto take = [&ifname](char sign) {
    const bool found = ifname.starts_with(sign);
    if (found) ifname.remove_prefix(1);
    return found;
  };
  const bool excludes = take('^');
  const bool exact = take('=');
  return excludes != std::ranges::any_of(split_list(ifname), [&](std::string_view item) {
           return exact ? name == item : name.starts_with(item);
         });
}

std::string describe_interfaces(std::span<const network_interface> existing) {
  std::string text;
  for (const auto& [name, where, prefix_length] : existing) {
    text += fmt::format("{}{} ({}/{})", text.empty() ? "" : ", ", name, host_text(where), prefix_length);
  }
  return text.empty() ? "none that is up" : text;
}

std::string_view describe_family(address_family family) {
  switch (family) {
    case address_family::ipv4: return "an IPv4";
    case address_family::ipv6: return "an IPv6";
    case address_family::local: return "a Unix";
    default: return "an";
  }
}

}  // namespace

interface_group group_of(const network_interface& candidate, std::span<const address> root) noexcept {
  const std::string_view name = candidate.name;
  if (name.starts_with("ib")) return interface_group::infiniband;
  if (std::ranges::any_of(root, [&](const address& each) { return candidate.contains(each); })) {
    return interface_group::root_subnet;
  }
  if (name.starts_with("docker")) return interface_group::docker;
  if (name == "lo" || candidate.address.is_loopback()) return interface_group::loopback;
  if (name.starts_with("virbr")) return interface_group::virbr;
  return interface_group::ordinary;
}

std::vector<network_interface> matching_interfaces(std::span<const network_interface> existing, std::string_view ifname,
                                                   address_family family) {
  ifname = without_blanks(ifname);
  std::vector<network_interface> allowed;
  std::ranges::copy_if(existing, std::back_inserter(allowed), [&](const network_interface& candidate) {
    return is_of_family(candidate.address, family) && (ifname.empty() || ifname_allows(ifname, candidate.name));
  });
  return allowed;
}

std::vector<network_interface> allowed_interfaces(std::span<const network_interface> existing, std::string_view ifname,
                                                  address_family family) {
  ifname = without_blanks(ifname);
  std::vector<network_interface> allowed = matching_interfaces(existing, ifname, family);
  if (allowed.empty()) {
    raise(errc::no_such_interface, "no network interface {}has {} address; this host has {}",
          ifname.empty() ? "" : fmt::format("matches `{}` and ", ifname), describe_family(family),
          describe_interfaces(existing));
  }
  return allowed;
}

}  // namespace rondo::detail
