#pragma once

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/cluster.hpp"

namespace rondo::detail {

inline constexpr std::uint64_t kibibyte = 1024;

/// The most bytes that a plan keeps under way on one path, however long and fast that is.
inline constexpr std::uint64_t most_in_flight = std::uint64_t{64} << 20U;

/// The job's longest messages and what it keeps in flight, in bytes. They also size the links' buffers.
pacing pacing_of(const cluster& job);

/// The same for one collective. `bytes` is as for `estimate`.
pacing pacing_of(algorithm method, collective kind, std::uint64_t bytes, const cluster& job);

}  // namespace rondo::detail
