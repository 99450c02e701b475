// Two-shot. Each rank owns one Nth of the buffer: it gets that part raw from everyone, reduces it in rank order, and
// sends the result to everyone, or to the root. It moves as few bytes as the ring in two steps, with the same bits as
// one-shot, but needs a link between every pair of ranks.

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/direct.hpp"

namespace rondo::detail {

void plan_two_shot(plan_builder& builder) {
  const problem& shape = builder.problem();
  const auto needs_result = [&](int rank) { return shape.kind == collective::all_reduce || rank == shape.root; };
  const auto share_of = [&](int rank) { return builder.share(rank, builder.size()); };
  const std::vector<int> others = others_among(every_rank(builder), builder.rank());
  builder.rounds_over_blocks(2, 2);

  for (const int other : others) builder.send(builder.input(share_of(other).offset), other, share_of(other));
  const slice own = share_of(builder.rank());
  const location result = needs_result(builder.rank()) ? builder.output(own.offset) : builder.scratch(own.length);
  fold_inputs(builder, result, every_rank(builder), own);

  for (const int other : others) {
    if (needs_result(other)) builder.send(result, other, own);
  }
  if (!needs_result(builder.rank())) return;
  // After all the sends, since a straight run takes the steps in this order.
  for (const int other : others) builder.receive(builder.output(share_of(other).offset), other, share_of(other));
}

}  // namespace rondo::detail
