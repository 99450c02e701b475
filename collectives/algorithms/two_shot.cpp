// Two-shot. Each rank owns one Nth of the buffer: it gets that part raw from everyone, reduces it in rank order, and
// sends the result to everyone, or to the root. It moves as few bytes as the ring in two steps, with the same bits as
// one-shot, but needs a link between every pair of ranks. In a broadcast the root deals out the parts, and their owners
// pass them on, so that no rank sends more than the buffer.

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/direct.hpp"

namespace rondo::detail {
namespace {

void scatter_and_exchange(plan_builder& builder) {
  const int root = builder.problem().root;
  const std::vector<int> owners = others_among(every_rank(builder), root);
  const auto share_of = [&](int owner) {
    return builder.share((owner + builder.size() - root - 1) % builder.size(), builder.size() - 1);
  };
  if (builder.rank() == root) {
    for (const int owner : owners) builder.send(builder.input(share_of(owner).offset), owner, share_of(owner));
    for (const int owner : owners)
      builder.copy(builder.output(share_of(owner).offset), builder.input(share_of(owner).offset), share_of(owner));
    return;
  }
  const slice own = share_of(builder.rank());
  const std::vector<int> others = others_among(owners, builder.rank());
  builder.receive(builder.output(own.offset), root, own);
  for (const int other : others) builder.send(builder.output(own.offset), other, own);
  for (const int other : others) builder.receive(builder.output(share_of(other).offset), other, share_of(other));
}

}  // namespace

void plan_two_shot(plan_builder& builder) {
  const problem& shape = builder.problem();
  // What is under way is spread over the links to all the others.
  builder.rounds_over_blocks(
      std::max<std::uint64_t>(2, divide_up(2 * builder.pacing().chunks_in_flight(), builder.size())), 2);
  if (shape.kind == collective::broadcast) return scatter_and_exchange(builder);

  const auto needs_result = [&](int rank) { return shape.kind == collective::all_reduce || rank == shape.root; };
  const auto share_of = [&](int rank) { return builder.share(rank, builder.size()); };
  const std::vector<int> others = others_among(every_rank(builder), builder.rank());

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
