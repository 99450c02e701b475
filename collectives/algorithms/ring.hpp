#pragma once

#include "collectives/plan/plan_builder.hpp"

#include <algorithm>

namespace rondo::detail {

/// Ranks in a circle, seen from one of them.
class ring {
 public:
  ring(std::vector<int> ranks, int self)
      : ranks_(std::move(ranks)), self_(static_cast<int>(std::ranges::find(ranks_, self) - ranks_.begin())) {}

  int size() const noexcept { return static_cast<int>(ranks_.size()); }
  /// The position that lies `steps` before this rank's.
  int position(int steps = 0) const noexcept { return (self_ + size() - (steps % size())) % size(); }
  int previous() const { return ranks_[position(1)]; }
  int next() const { return ranks_[position(size() - 1)]; }

 private:
  std::vector<int> ranks_;
  int self_;
};

/// How many chunks each step of a round moves. The next step waits only for the first of them, which has arrived by the
/// time that the last has left. Even on one host there are two: one is reduced while the other is copied.
inline std::uint64_t chunks_in_a_step(const pacing& pace) {
  return std::max<std::uint64_t>(2, pace.chunks_in_flight());
}

/// Reduces `blocks`, one for each position, from `source` into the output of every rank in `circle`.
/// The rank at position `p` contributes for `weights[p]` ranks.
void ring_all_reduce(plan_builder& builder, const ring& circle, location source, std::span<const slice> blocks,
                     std::span<const std::uint32_t> weights);

}  // namespace rondo::detail
