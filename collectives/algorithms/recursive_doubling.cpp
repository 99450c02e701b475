// Recursive doubling. In step k each rank swaps its whole sum with the rank whose position differs in bit k, so after
// log2 N steps all have everything. No all-reduce takes fewer steps with one message each, but every step moves the
// whole buffer: it is for small ones.
//
// In step k of a scan each rank passes its sum 2^k ranks on, which doubles the run of inputs that a sum covers. An
// exclusive scan first moves every input one rank on, and then scans all ranks but the first.

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/hypercube.hpp"

namespace rondo::detail {
namespace {

void doubling_scan(plan_builder& builder) {
  const slice all = builder.whole();
  const int rank = builder.rank();
  const auto pass_on = [&](location sum, int distance) {
    if (rank + distance < builder.size()) builder.send_copy(sum, rank + distance, all);
  };
  location sum = builder.input();
  int position = rank;
  if (builder.problem().kind == collective::exclusive_scan) {
    pass_on(sum, 1);
    if (rank == 0) return;
    sum = builder.output();
    builder.receive(sum, rank - 1, all);
    position = rank - 1;
  }
  for (int distance = 1; distance < builder.size(); distance *= 2) {
    pass_on(sum, distance);
    if (position < distance) continue;
    const auto theirs = static_cast<std::uint32_t>(std::min(position - distance + 1, distance));
    builder.reduce(builder.output(), {{peer(rank - distance), theirs}, {sum, static_cast<std::uint32_t>(distance)}},
                   all);
    sum = builder.output();
  }
  builder.copy(builder.output(), sum, all);
}

}  // namespace

void plan_recursive_doubling(plan_builder& builder) {
  const std::uint64_t hops = std::bit_width(static_cast<unsigned>(builder.size()));
  builder.rounds_over_blocks(1, 4 + (hops * builder.pacing().chunks_in_flight()));
  if (is_scan(builder.problem().kind)) return doubling_scan(builder);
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
