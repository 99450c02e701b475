// The ring. Each rank sends only to the next, so every link is busy at once and no rank sends more than it must.
//
// A reduce-scatter takes N-1 steps: a block sets out from the rank after its owner, and gains one input at each rank
// until it arrives. An all-gather takes N-1 steps to pass each block round from its owner. An all-reduce is one and
// then the other, so each rank sends 2(N-1)/N of the buffer. Broadcast, reduce and the scans open the ring into a
// chain. The price is latency, which grows with N.

#include "collectives/algorithms/ring.hpp"

#include "collectives/algorithms/algorithms.hpp"

#include <algorithm>

namespace rondo::detail {
namespace {

location within(location buffer, slice block) { return {buffer.where, buffer.at + block.offset}; }

// `partial(step, block)` says where the sum so far goes; that of step N-1 is this rank's result.
template <class Partial>
void reduce_around(plan_builder& builder, const ring& circle, location source, std::span<const slice> blocks,
                   std::span<const std::uint32_t> weights, Partial partial) {
  location outgoing = within(source, blocks[circle.position(1)]);
  std::uint32_t incoming_weight = 0;
  for (int step = 1; step < circle.size(); ++step) {
    builder.send(outgoing, circle.next(), blocks[circle.position(step)]);
    const slice block = blocks[circle.position(step + 1)];
    incoming_weight += weights[circle.position(step)];
    outgoing = partial(step, block);
    builder.reduce(outgoing,
                   {{peer(circle.previous()), incoming_weight}, {within(source, block), weights[circle.position()]}},
                   block);
  }
}

void gather_around(plan_builder& builder, const ring& circle, location own, std::span<const slice> blocks) {
  location outgoing = own;
  for (int step = 1; step < circle.size(); ++step) {
    builder.send(outgoing, circle.next(), blocks[circle.position(step - 1)]);
    const slice block = blocks[circle.position(step)];
    outgoing = builder.output(block.offset);
    builder.receive(outgoing, circle.previous(), block);
  }
}

void ring_reduce_scatter(plan_builder& builder, const ring& circle, std::span<const slice> blocks) {
  const std::uint64_t longest = std::ranges::max(blocks, {}, &slice::length).length;
  const std::array spare{builder.scratch(circle.size() > 3 ? longest : 0),
                         builder.scratch(circle.size() > 2 ? longest : 0)};
  reduce_around(builder, circle, builder.input(), blocks, std::vector<std::uint32_t>(circle.size(), 1),
                [&](int step, slice) { return step == circle.size() - 1 ? builder.output() : spare.at(step % 2); });
}

void chain_broadcast(plan_builder& builder, const ring& chain) {
  const slice all = builder.whole();
  const bool is_root = chain.position() == 0;
  if (!is_root) builder.receive(builder.output(), chain.previous(), all);
  if (chain.position() + 1 < chain.size())
    builder.send(is_root ? builder.input() : builder.output(), chain.next(), all);
  if (is_root) builder.copy(builder.output(), builder.input(), all);
}

// The chain begins with the root, so the data runs against it.
void chain_reduce(plan_builder& builder, const ring& chain) {
  const slice all = builder.whole();
  const auto behind = static_cast<std::uint32_t>(chain.size() - 1 - chain.position());
  location sum = builder.input();
  if (behind > 0) {
    sum = chain.position() == 0 ? builder.output() : builder.scratch(all.length);
    builder.reduce(sum, {{builder.input()}, {peer(chain.next()), behind}}, all);
  }
  if (chain.position() > 0) builder.send(sum, chain.previous(), all);
}

// A scan's chain follows the ranks' numbers, wherever they are. Each rank passes on the sum up to and including itself.
void chain_scan(plan_builder& builder) {
  const slice all = builder.whole();
  const int rank = builder.rank();
  const auto earlier = static_cast<std::uint32_t>(rank);
  const bool is_last = rank + 1 == builder.size();
  const bool is_inclusive = builder.problem().kind == collective::scan;
  if (rank == 0) {
    builder.send(builder.input(), 1, all);
    if (is_inclusive) builder.copy(builder.output(), builder.input(), all);
  } else if (is_inclusive) {
    builder.reduce(builder.output(), {{peer(rank - 1), earlier}, {builder.input()}}, all);
    if (!is_last) builder.send(builder.output(), rank + 1, all);
  } else if (is_last) {
    builder.receive(builder.output(), rank - 1, all);
  } else {
    const location sum = builder.scratch(all.length);
    // In place, what arrives would overwrite the input before it is added.
    const location own = builder.problem().in_place ? sum : builder.input();
    builder.copy(own, builder.input(), all);
    builder.receive(builder.output(), rank - 1, all);
    builder.reduce(sum, {{builder.output(), earlier}, {own}}, all);
    builder.send(sum, rank + 1, all);
  }
}

}  // namespace

void ring_all_reduce(plan_builder& builder, const ring& circle, location source, std::span<const slice> blocks,
                     std::span<const std::uint32_t> weights) {
  reduce_around(builder, circle, source, blocks, weights,
                [&](int, slice block) { return builder.output(block.offset); });
  gather_around(builder, circle, builder.output(blocks[circle.position()].offset), blocks);
}

void plan_ring(plan_builder& builder) {
  const collective kind = builder.problem().kind;
  const std::vector<int> order = builder.topology().ring_from(has_root(kind) ? builder.problem().root : 0);
  const ring circle(order, builder.rank());
  builder.rounds_over_blocks(chunks_in_a_step(builder.pacing()), 2);
  if (is_scan(kind)) return chain_scan(builder);
  if (kind == collective::broadcast) return chain_broadcast(builder, circle);
  if (kind == collective::reduce) return chain_reduce(builder, circle);

  std::vector<slice> blocks;
  blocks.reserve(order.size());
  for (const int owner : order) {
    blocks.push_back(kind == collective::all_reduce ? builder.share(owner, circle.size()) : builder.block_of(owner));
  }
  if (kind == collective::all_reduce) {
    ring_all_reduce(builder, circle, builder.input(), blocks, std::vector<std::uint32_t>(circle.size(), 1));
  } else if (kind == collective::reduce_scatter) {
    ring_reduce_scatter(builder, circle, blocks);
  } else {
    const slice own = blocks[circle.position()];
    builder.copy(builder.output(own.offset), builder.input(), own);
    gather_around(builder, circle, builder.input(), blocks);
  }
}

}  // namespace rondo::detail
