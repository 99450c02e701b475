// Recursive doubling. In step k each rank swaps its whole sum with the rank whose position differs in bit k, so after
// log2 N steps all have everything. No all-reduce takes fewer steps with one message each, but every step moves the
// whole buffer: it is for small ones.

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/hypercube.hpp"

namespace rondo::detail {

void plan_recursive_doubling(plan_builder& builder) {
  const std::uint64_t hops = std::bit_width(static_cast<unsigned>(builder.size()));
  builder.rounds_over_blocks(1, 4 + (hops * builder.pacing().chunks_in_flight()));
  const slice all = builder.whole();
  hypercube cube(builder);
  cube.all_reduce(all, 0, [&](location sum) {
    for (int bit = 1; bit < cube.corners(); bit *= 2) {
      builder.send_copy(sum, cube.rank_across(bit), all);
      builder.reduce(builder.output(), cube.operands_across(bit, sum), all);
      sum = builder.output();
    }
  });
}

}  // namespace rondo::detail
