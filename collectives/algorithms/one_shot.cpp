// One-shot. Whatever a rank needs, it gets raw from the rank that has it, and it reduces all inputs at once in rank
// order. That is a single step, at the price of N-1 messages a rank; an all-reduce also moves N-1 whole buffers a rank.

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/direct.hpp"

namespace rondo::detail {
namespace {

// In place, what comes from a peer overwrites what goes to it.
void send_in_exchange(plan_builder& builder, int to, slice what) {
  if (builder.problem().in_place) {
    builder.send_copy(builder.input(what.offset), to, what);
  } else {
    builder.send(builder.input(what.offset), to, what);
  }
}

void plan_at_root(plan_builder& builder, const std::vector<int>& others) {
  const slice all = builder.whole();
  const slice own = builder.block_of(builder.rank());
  switch (builder.problem().kind) {
    case collective::broadcast:
      for (const int other : others) builder.send(builder.input(), other, all);
      return builder.copy(builder.output(), builder.input(), all);
    case collective::gather:
      for (const int other : others) {
        builder.receive(builder.output(builder.block_of(other).offset), other, builder.block_of(other));
      }
      return builder.copy(builder.output(own.offset), builder.input(), own);
    case collective::scatter:
      for (const int other : others) {
        builder.send(builder.input(builder.block_of(other).offset), other, builder.block_of(other));
      }
      return builder.copy(builder.output(), builder.input(own.offset), own);
    default: return fold_inputs(builder, builder.output(), every_rank(builder), all);
  }
}

void plan_among_equals(plan_builder& builder, const std::vector<int>& others) {
  const slice own = builder.block_of(builder.rank());
  const auto receive_blocks = [&](auto block_of) {
    for (const int other : others) builder.receive(builder.output(block_of(other).offset), other, block_of(other));
  };
  switch (builder.problem().kind) {
    case collective::reduce_scatter:
      for (const int other : others) {
        builder.send(builder.input(builder.block_of(other).offset), other, builder.block_of(other));
      }
      return fold_inputs(builder, builder.output(), every_rank(builder), own);
    case collective::all_gather:
      for (const int other : others) builder.send(builder.input(), other, own);
      builder.copy(builder.output(own.offset), builder.input(), own);
      return receive_blocks([&](int other) { return builder.block_of(other); });
    case collective::all_to_all:
      for (const int other : others) send_in_exchange(builder, other, builder.block_of(other));
      builder.copy(builder.output(builder.output_block_of(builder.rank()).offset), builder.input(own.offset), own);
      return receive_blocks([&](int other) { return builder.output_block_of(other); });
    default:
      for (const int other : others) send_in_exchange(builder, other, builder.whole());
      return fold_inputs(builder, builder.output(), every_rank(builder), builder.whole());
  }
}

void one_shot_scan(plan_builder& builder) {
  for (int later = builder.rank() + 1; later < builder.size(); ++later)
    send_in_exchange(builder, later, builder.whole());
  std::vector<int> sources = every_rank(builder);
  sources.resize(builder.rank() + (builder.problem().kind == collective::scan ? 1 : 0));
  if (!sources.empty()) fold_inputs(builder, builder.output(), sources, builder.whole());
}

}  // namespace

void plan_one_shot(plan_builder& builder) {
  const problem& shape = builder.problem();
  builder.rounds_over_blocks(1, 4 + builder.pacing().chunks_in_flight());
  if (is_scan(shape.kind)) return one_shot_scan(builder);
  if (has_root(shape.kind) && builder.rank() != shape.root) {
    const bool from_root = shape.kind == collective::broadcast || shape.kind == collective::scatter;
    // For a broadcast or a reduce, a block is as long as the whole buffer.
    const slice own = builder.block_of(builder.rank());
    return from_root ? builder.receive(builder.output(), shape.root, own)
                     : builder.send(builder.input(), shape.root, own);
  }
  const std::vector<int> others = others_among(every_rank(builder), builder.rank());
  return has_root(shape.kind) ? plan_at_root(builder, others) : plan_among_equals(builder, others);
}

}  // namespace rondo::detail
