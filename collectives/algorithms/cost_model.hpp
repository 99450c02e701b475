#pragma once

#include "collectives/algorithms/chunk_sizes.hpp"

namespace rondo::detail {

/// The estimated nanoseconds for `bytes`: those of the buffer, or of one block where there is one for each rank.
std::uint64_t estimate(algorithm method, collective kind, std::uint64_t bytes, const cluster& job);

algorithm cheapest(collective kind, std::uint64_t bytes, bool in_rank_order, const cluster& job);

}  // namespace rondo::detail
