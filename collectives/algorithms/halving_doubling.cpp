// Halving-doubling (Rabenseifner). In step k each rank gives half of what it is still responsible for to the rank whose
// position differs in bit k, and reduces the other half; then the steps run backwards to gather the results. It sends
// as little as the ring in 2 log2 N steps, and the largest halves go to the nearest ranks. Where N is no power of two,
// some ranks pay for two more passes over the whole buffer.

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/hypercube.hpp"

#include <algorithm>

namespace rondo::detail {

void plan_halving_doubling(plan_builder& builder) {
  hypercube cube(builder);
  const slice all = builder.rounds_over_runs(std::clamp(cube.corners(), 4, 64), 2);
  // Each exchange runs later than the one before, by the rounds that a path holds.
  const std::uint64_t lag = divide_up(std::min(builder.pacing().in_flight, all.extent), std::max(all.length, 1UL));
  const std::uint64_t exchanges = 2UL * std::countr_zero(static_cast<unsigned>(cube.corners()));
  builder.widen_window(lag);
  cube.all_reduce(all, (exchanges - 1) * lag, [&](location sum) {
    std::uint64_t delay = 0;
    struct halves {
      int partner;
      slice kept;
      slice given;
    };
    std::vector<halves> splits;
    slice own = all;
    for (int bit = 1; bit < cube.corners(); bit *= 2) {
      const int side = cube.is_upper(bit) ? 1 : 0;
      const halves split = splits.emplace_back(halves{cube.rank_across(bit), own.part(side, 2), own.part(1 - side, 2)});
      own = split.kept;
      builder.set_delay(delay += splits.size() == 1 ? 0 : lag);
      builder.send({sum.where, split.given.offset}, split.partner, split.given);
      builder.reduce(builder.output(own.offset), cube.operands_across(bit, {sum.where, own.offset}), own);
      sum = builder.output();
    }
    for (; !splits.empty(); splits.pop_back()) {
      const halves& split = splits.back();
      builder.set_delay(delay += lag);
      builder.send(builder.output(split.kept.offset), split.partner, split.kept);
      builder.receive(builder.output(split.given.offset), split.partner, split.given);
    }
  });
}

}  // namespace rondo::detail
