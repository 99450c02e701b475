#pragma once

#include "collectives/algorithms/algorithms.hpp"

namespace rondo::detail {

/// The path through a collective that takes longest: its steps in sequence, and what its busiest rank sends.
struct critical_path {
  std::uint64_t steps;
  std::uint64_t messages;
  std::uint64_t bytes;
};

/// For an algorithm that treats all ranks alike. `bytes` is as for `estimate`.
critical_path path_of(algorithm method, collective kind, std::uint64_t bytes, std::uint64_t ranks, std::uint64_t chunk);

}  // namespace rondo::detail
