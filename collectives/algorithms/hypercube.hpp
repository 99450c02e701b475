#pragma once

#include "collectives/algorithms/ring.hpp"

#include <bit>

namespace rondo::detail {

/// The largest power of two of the ranks, as the corners of a hypercube. Each rank left over pairs up with a corner,
/// hands it its input, and waits for the result.
class hypercube {
 public:
  explicit hypercube(plan_builder& builder)
      : builder_(builder),
        order_(builder.topology().ring_from(0)),
        position_(ring(order_, builder.rank()).position()),
        corners_(static_cast<int>(std::bit_floor(order_.size()))),
        pairs_(builder.size() - corners_) {}

  int corners() const noexcept { return corners_; }

  /// Plans the whole all-reduce of `all`. On a corner, `exchange(place)` plans the part between corners, given where
  /// the corner's contribution lies, and leaves the result in the output. `last_delay` is that of its last step.
  template <class Exchange>
  void all_reduce(slice all, std::uint64_t last_delay, Exchange exchange) {
    if (position_ >= 2 * pairs_) return exchange(builder_.input());
    const int partner = order_[position_ ^ 1];
    if (position_ % 2 == 1) {
      builder_.send(builder_.input(), partner, all);
      builder_.set_delay(last_delay);
      builder_.receive(builder_.output(), partner, all);
    } else {
      builder_.reduce(builder_.output(), {{builder_.input()}, {peer(partner)}}, all);
      exchange(builder_.output());
      builder_.send(builder_.output(), partner, all);
    }
  }

  int rank_across(int bit) const { return order_[position_of(corner() ^ bit)]; }
  bool is_upper(int bit) const noexcept { return (corner() & bit) != 0; }

  /// This corner's sum and that of the corner across `bit`, once all lower bits are summed, in the same order on both.
  std::vector<operand> operands_across(int bit, location own) const {
    const operand mine{own, weight(corner(), bit)};
    const operand theirs{peer(rank_across(bit)), weight(corner() ^ bit, bit)};
    return is_upper(bit) ? std::vector{theirs, mine} : std::vector{mine, theirs};
  }

 private:
  int corner() const noexcept { return position_ < 2 * pairs_ ? position_ / 2 : position_ - pairs_; }
  int position_of(int corner) const noexcept { return corner + std::min(corner, pairs_); }
  std::uint32_t weight(int corner, int span) const noexcept {
    const int first = corner / span * span;
    return position_of(first + span) - position_of(first);
  }

  plan_builder& builder_;
  std::vector<int> order_;
  int position_;
  int corners_;
  int pairs_;
};

}  // namespace rondo::detail
