#pragma once

#include "collectives/algorithms/algorithms.hpp"

namespace rondo::detail {

/// What the choice of algorithm knows of a job. Every rank holds the same, and the model uses only integers, so every
/// rank chooses the same.
struct cluster {
  topology layout;
  bool shared_memory = true;
  /// Some machine runs more ranks than it has cores.
  bool crowded = false;
};

/// The estimated nanoseconds for `bytes`: those of the buffer, or of one block where there is one for each rank.
std::uint64_t estimate(algorithm method, collective kind, std::uint64_t bytes, const cluster& job);

algorithm cheapest(collective kind, std::uint64_t bytes, bool in_rank_order, const cluster& job);

/// The longest message of the job's collectives. It also sizes the blocks of shared memory.
std::size_t largest_chunk(const cluster& job);

std::size_t chunk_bytes(algorithm method, collective kind, std::uint64_t bytes, const cluster& job);

}  // namespace rondo::detail
