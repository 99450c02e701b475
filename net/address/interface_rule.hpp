#pragma once

#include <rondo/interface.hpp>

namespace rondo::detail {

/// The groups of NCCL's rule, best first.
enum class interface_group : std::uint8_t { infiniband, root_subnet, ordinary, docker, loopback, virbr };

interface_group group_of(const network_interface& candidate, std::span<const address> root) noexcept;

/// Those of `existing` that `ifname` and `family` allow.
std::vector<network_interface> matching_interfaces(std::span<const network_interface> existing, std::string_view ifname,
                                                   address_family family);

/// The same, but it throws `no_such_interface` if there is none.
std::vector<network_interface> allowed_interfaces(std::span<const network_interface> existing, std::string_view ifname,
                                                  address_family family);

}  // namespace rondo::detail
