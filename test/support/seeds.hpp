#pragma once

#include "test/support/skip.hpp"

#include <boost/test/unit_test.hpp>

#include <cstdlib>

namespace rondo::test {

/// Ends a seed's run unless `holds`.
inline void insist(bool holds, std::string_view otherwise) {
  if (!holds) throw std::logic_error(std::string(otherwise));
}

/// Calls `simulate` with each seed, reports those for which it throws, and returns how many there were.
/// SIMULATION_SEEDS=N chooses one seed, and SIMULATION_SEEDS=A-B a range.
template <class Simulate>
std::uint64_t for_each_seed(Simulate simulate) {
  const char* const text = std::getenv("SIMULATION_SEEDS");  // NOLINT(concurrency-mt-unsafe): there is one thread.
  const std::string range = text != nullptr ? text : is_sanitized ? "1-40" : "1-500";
  const std::uint64_t first = std::stoull(range);
  const std::uint64_t last = std::stoull(range.substr(range.find('-') + 1));
  for (std::uint64_t seed = first; seed <= last; ++seed) {
    try {
      simulate(seed);
    } catch (const std::exception& broken) {
      BOOST_ERROR("SIMULATION_SEEDS=" << seed << ": " << broken.what());
    }
  }
  return last - first + 1;
}

}  // namespace rondo::test
