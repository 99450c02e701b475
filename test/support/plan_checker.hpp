#pragma once

#include "collectives/plan/problem.hpp"
#include "collectives/plan/schedule.hpp"
#include "collectives/plan/topology.hpp"

namespace rondo::test {

struct plan_figures {
  /// The longest chain of messages in which each needs the one before.
  std::uint64_t steps = 0;
  /// The most that any one rank sends.
  std::uint64_t messages = 0;
  std::uint64_t elements = 0;
  /// The most that the ranks of any one host send to other hosts.
  std::uint64_t elements_off_host = 0;
  /// The same for any one rank, and what any one site sends to other sites.
  std::uint64_t elements_off_host_from_a_rank = 0;
  std::uint64_t elements_off_site = 0;
  /// Whether every result was one reduction of raw inputs in rank order.
  bool in_rank_order = true;
};

/// The elements in a rank's input and output. A buffer that the rank does not use has none.
std::pair<std::uint64_t, std::uint64_t> buffer_counts(const detail::problem& shape, int rank, int size);

/// Runs all ranks' plans on symbols, over links with the least buffering that `link` allows, and throws
/// `std::logic_error` unless: they finish; each output holds each input that it should exactly once, reduced in the
/// same order on all ranks and with the right weights; neither an out-of-place input nor rank 0's output of an
/// exclusive scan is written; and no two rounds share memory. Symbols are compared by 64-bit hashes.
plan_figures check_plans(std::span<const detail::problem> shapes, std::vector<detail::plan> plans,
                         const detail::topology& layout);

}  // namespace rondo::test
