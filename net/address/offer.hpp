#pragma once

#include <rondo/address.hpp>

#include "net/address/text.hpp"

#include <span>
#include <vector>

namespace rondo::detail {

/// Every address of this host that `socket_ifname` and `socket_family` allow, best first and loopback last. After
/// `ib*`, the best are those through which the kernel would reach `root`, and those with a default route.
/// Only loopback if `root` is not empty and all of it is loopback. Throws `no_such_interface` rather than return none.
std::vector<address> addresses_to_offer(const options& settings, std::span<const address> root, std::uint16_t port);

/// The addresses to try here for a numeric one that another host offered. The scope of a link-local address means
/// nothing on this host, so each link is tried; with no such link the result is empty.
std::vector<address> ways_to_reach(std::string_view offered);

std::string host_name();

}  // namespace rondo::detail
