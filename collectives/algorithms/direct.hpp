#pragma once

#include "collectives/plan/plan_builder.hpp"

#include <algorithm>
#include <numeric>

namespace rondo::detail {

/// The rest of `ranks`, beginning after `self`, so that not all ranks turn to the same one first.
inline std::vector<int> others_among(std::vector<int> ranks, int self) {
  std::ranges::rotate(ranks, std::ranges::find(ranks, self));
  ranks.erase(ranks.begin());
  return ranks;
}

inline std::vector<int> every_rank(const plan_builder& builder) {
  std::vector<int> ranks(builder.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

/// Reduces `what` of the inputs of `ranks` in one step, in their order. The others must be sending theirs.
inline void fold_inputs(plan_builder& builder, location to, const std::vector<int>& ranks, slice what) {
  std::vector<operand> operands;
  operands.reserve(ranks.size());
  for (const int rank : ranks) operands.push_back({rank == builder.rank() ? builder.input(what.offset) : peer(rank)});
  builder.reduce(to, operands, what);
}

}  // namespace rondo::detail
