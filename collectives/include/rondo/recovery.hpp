#pragma once

#include <rondo/version.hpp>

#include <cstdint>
#include <vector>

namespace rondo {

/// How a communicator follows from its predecessor. It is the same on all its ranks.
struct recovery {
  /// The new rank of each old one, or -1 if that is gone. Survivors keep their order, and newcomers follow them.
  std::vector<int> new_ranks;
  /// The first of the predecessor's collectives, counted from 0, that did not succeed on every survivor.
  /// Some may have seen it, or later ones, succeed. After `async_grow`, it is how many came before that call.
  std::uint64_t first_incomplete = 0;

  friend bool operator==(const recovery&, const recovery&) = default;
};

}  // namespace rondo
