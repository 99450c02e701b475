#pragma once

#include "collectives/plan/plan_builder.hpp"

namespace rondo::detail {

/// Flows that share a wire settle at unequal rates, and the slowest sets the pace of all. Up to this many, that is
/// small.
inline constexpr int most_bulk_flows = 4;

/// The shape that `algorithm::hierarchical` gives one collective. Its plans and the cost model both go by it.
struct hierarchy {
  /// How the members of a group, which are sites or the hosts of a site, pass data among themselves.
  struct level {
    /// Of the largest group.
    int members = 1;
    /// Each member passes data on to this many. With 1 they form a chain, in which none sends more than it gets.
    int fan_out = 1;
    /// As in `pacing`.
    std::uint64_t in_flight = 0;

    bool is_chain() const noexcept { return fan_out == 1 && members > 2; }
    /// How many hops from the first member the one at `position` is.
    int depth_of(int position) const noexcept;
    int hops() const noexcept { return depth_of(members - 1); }
  };

  /// `total` is the size of the larger buffer, in the unit of `pace`.
  hierarchy(collective kind, std::uint64_t total, const topology& layout, const pacing& pace);

  /// In a job with one site, each host counts as a site.
  std::vector<topology::site> sites;
  level between_sites;
  level within_site;
  /// The buffer is too small to be worth sharing out among a host's ranks, or a site's hosts.
  bool is_small;
  /// In an all-reduce, each site sends its sum to all the others. That takes one hop instead of two.
  bool swaps_sums;
};

}  // namespace rondo::detail
