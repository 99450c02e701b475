#pragma once

#include "net/ib/path_memory.hpp"

#include <span>
#include <vector>

namespace rondo::detail {

/// A port of each end, as indexes into their lists of ports.
struct port_pair {
  std::uint16_t own;
  std::uint16_t peer;

  friend bool operator==(const port_pair&, const port_pair&) = default;
};

/// Where a rank stands among those of its machine.
struct local_position {
  int rank = 0;
  int size = 1;
};

inline constexpr std::size_t most_ports = 64;
inline constexpr std::size_t most_rails = 8;
inline constexpr std::size_t most_trials_at_once = 16;

/// The caller's next step: to try some pairs, or else to open the link on them.
struct rail_choice {
  bool is_trial = false;
  std::vector<port_pair> pairs;

  static void fields(auto& self, auto& wire) { wire(self.is_trial, self.pairs); }
};

/// Finds the rails between two hosts: pairs of ports that reach each other, with no port in two.
///
/// It takes the fastest ports first, InfiniBand before RoCE, and known dead ends last. Among those it pairs each port
/// with the peer's in the same subnet, else of the same name. Then it tries the other combinations of the ports that
/// are left, and only if nothing works, slower ports. A machine's ranks take the rails in turn, several each if there
/// are enough.
///
/// Outcomes from before `since` are ignored. Throws `rdma_failed`, with the reasons, if no pair works.
rail_choice choose_rails(std::span<const port_address> own, std::span<const port_address> peer, local_position position,
                         const path_memory& known, time_point since, time_point now);

}  // namespace rondo::detail
