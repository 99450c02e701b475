#pragma once

#include <rondo/address.hpp>

#include <span>
#include <vector>

namespace rondo {

/// One address of a network interface. An interface that has several is listed once for each.
struct network_interface {
  /// Such as `eth0`.
  std::string name;
  /// Its port is 0.
  rondo::address address;
  /// The number of leading bits that its subnet shares.
  int prefix_length = 0;

  /// Whether `remote` is in its subnet.
  bool contains(const rondo::address& remote) const noexcept;
};

/// The interfaces that are up and have a carrier.
std::vector<network_interface> list_interfaces(address_family family = address_family::any);

/// The interfaces whose subnet holds `remote`.
std::vector<network_interface> interfaces_in_subnet(const address& remote);

/// Chooses interfaces as NCCL does. `ifname` lists prefixes (`eth,ib`), or after `=` whole names; after `^` or `^=` it
/// lists those to leave out. If it is empty, the result is the first of these groups that has a member: `ib*`, the
/// subnets of `root`, all but the following, `docker*`, `lo`, `virbr*`.
/// Throws `no_such_interface`, showing what exists, rather than return nothing.
std::vector<network_interface> find_interfaces(std::string_view ifname = {},
                                               address_family family = address_family::any,
                                               std::span<const address> root = {});

}  // namespace rondo
