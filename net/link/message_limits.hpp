#pragma once

#include <cstddef>
#include <vector>

namespace rondo::detail {

/// How much one rank puts on its links, in bytes. Both ends of a link have the same figures for it.
struct message_limits {
  /// The longest message to a rank on this host, and to any other.
  std::size_t local = 0;
  std::size_t remote = 0;
  /// What it takes to keep a path to another host busy.
  std::size_t in_flight = 0;
  /// Indexed by rank.
  std::vector<bool> is_local;

  std::size_t longest_to(int peer) const { return is_local[peer] ? local : remote; }
  std::size_t in_flight_to(int peer) const { return is_local[peer] ? 0 : in_flight; }
};

}  // namespace rondo::detail
