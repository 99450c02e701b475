#pragma once

#include "collectives/algorithms/cluster.hpp"
#include "collectives/algorithms/critical_path.hpp"

namespace rondo::detail {

/// What a collective on several hosts asks of the network.
struct network_load {
  /// On its critical path: the hops over the job's outer path, of which there is at least one, and those within a site.
  std::uint64_t outer_hops = 1;
  std::uint64_t inner_hops = 0;
  /// The messages of its busiest rank, if each step is a single one.
  std::uint64_t messages = 0;
  /// What the busiest host sends to other hosts, and the busiest site to other sites.
  std::uint64_t host_bytes = 0;
  std::uint64_t site_bytes = 0;
  /// Whether every rank has something to send from the first hop to the last, so that the wire need not stand idle.
  bool hides_latency = false;
  /// What it does within hosts, where that is apart from the rest.
  critical_path local{};
};

/// Whether it treats the ranks of a host differently from others.
constexpr bool is_layered(algorithm method) noexcept {
  return method == algorithm::two_level || method == algorithm::hierarchical;
}

/// `bytes` is as for `estimate`.
network_load load_of(algorithm method, collective kind, std::uint64_t bytes, const cluster& job);

}  // namespace rondo::detail
