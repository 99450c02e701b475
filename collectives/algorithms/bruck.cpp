// Bruck's algorithms, which take log2 N steps and as many links, rounded up, for any N. In step k a rank deals only
// with the two that are 2^k places away on the ring.
//
// In an all-gather it passes on all the blocks that it has, and so doubles them. A reduce-scatter runs that backwards.
// Neither sends more than the ring does. In an all-to-all, a block that must travel j places moves in the steps whose
// bit is set in j, so half of all blocks move in every step: that is for small ones, all of one size.

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/ring.hpp"

#include <bit>

namespace rondo::detail {
namespace {

struct placed_block {
  location where;
  slice what;
};

class bruck {
 public:
  explicit bruck(plan_builder& builder)
      : builder_(builder),
        order_(builder.topology().ring_from(0)),
        position_(ring(order_, builder.rank()).position()) {}

  void all_gather() {
    std::vector<placed_block> blocks = blocks_in(builder_.output());
    builder_.copy(blocks[0].where, builder_.input(), blocks[0].what);
    blocks[0].where = builder_.input();
    for (int distance = 1; distance < size(); distance *= 2) {
      const int count = std::min(distance, size() - distance);
      send(std::span(blocks).first(count), rank_at(-distance));
      receive(std::span(blocks).subspan(distance, count), rank_at(distance));
    }
  }

  void reduce_scatter() {
    std::vector<placed_block> sums = blocks_in(builder_.input());
    std::vector<std::uint32_t> weights(size(), 1);
    for (int distance = static_cast<int>(std::bit_floor(order_.size() - 1)); distance > 0; distance /= 2) {
      const int count = std::min(distance, size() - distance);
      send(std::span(sums).subspan(distance, count), rank_at(distance));
      const std::vector<location> arrived = arrivals(std::span(sums).first(count), rank_at(-distance));
      for (int i = 0; i < count; ++i) {
        const operand own{sums[i].where, weights[i]};
        if (weights[i] == 1) sums[i].where = i == 0 ? builder_.output() : builder_.scratch(sums[i].what.length);
        builder_.reduce(sums[i].where, {own, {arrived[i], weights[distance + i]}}, sums[i].what);
        weights[i] += weights[distance + i];
      }
    }
  }

  // Block j stays in one piece of scratch memory until the end, since the output may be the input.
  void all_to_all() {
    std::vector<placed_block> blocks = blocks_in(builder_.input());
    for (int distance = 1; distance < size(); distance *= 2) {
      std::vector<placed_block> leaving;
      std::vector<placed_block> coming;
      for (int j = distance; j < size(); ++j) {
        if ((j & distance) == 0) continue;
        leaving.push_back(blocks[j]);
        if (j % distance == 0) blocks[j].where = builder_.scratch(blocks[j].what.length);
        coming.push_back(blocks[j]);
      }
      send(leaving, rank_at(distance));
      receive(coming, rank_at(-distance));
    }
    for (int j = 0; j < size(); ++j)
      builder_.copy(builder_.output(builder_.block_of(rank_at(-j)).offset), blocks[j].where, blocks[j].what);
  }

 private:
  int size() const { return builder_.size(); }
  int rank_at(int distance) const { return order_[(position_ + size() + distance) % size()]; }

  // Beginning with this rank's own.
  std::vector<placed_block> blocks_in(location buffer) const {
    std::vector<placed_block> blocks;
    for (int distance = 0; distance < size(); ++distance) {
      const slice block = builder_.block_of(rank_at(distance));
      blocks.push_back({{buffer.where, buffer.at + block.offset}, block});
    }
    return blocks;
  }

  // Blocks that fit in one message together are packed into one. This is its size.
  std::optional<slice> packed(std::span<const placed_block> blocks) const {
    std::uint64_t total = 0;
    for (const placed_block& each : blocks) total += each.what.extent;
    return blocks.size() > 1 && total <= builder_.pacing().local_chunk ? std::optional(slice{0, total, total})
                                                                       : std::nullopt;
  }

  // Nothing is lent, since in an all-to-all what comes from one peer overwrites what goes to another.
  void send(std::span<const placed_block> blocks, int to) {
    const std::optional<slice> message = packed(blocks);
    if (!message) {
      for (const placed_block& each : blocks) builder_.send_copy(each.where, to, each.what);
      return;
    }
    const location start = builder_.scratch(message->length);
    for (location next = start; const placed_block& each : blocks) {
      builder_.copy(next, each.where, each.what);
      next.at += each.what.length;
    }
    builder_.send_copy(start, to, *message);
  }

  // Where to read each of the blocks that `from` sends, in their order.
  std::vector<location> arrivals(std::span<const placed_block> blocks, int from) {
    std::vector<location> sources(blocks.size(), peer(from));
    if (const std::optional<slice> message = packed(blocks)) {
      location next = builder_.scratch(message->length);
      builder_.receive(next, from, *message);
      for (std::size_t i = 0; i < blocks.size(); next.at += blocks[i++].what.length) sources[i] = next;
    }
    return sources;
  }

  void receive(std::span<const placed_block> blocks, int from) {
    const std::vector<location> sources = arrivals(blocks, from);
    for (std::size_t i = 0; i < blocks.size(); ++i) builder_.copy(blocks[i].where, sources[i], blocks[i].what);
  }

  plan_builder& builder_;
  std::vector<int> order_;
  int position_;
};

}  // namespace

void plan_bruck(plan_builder& builder) {
  const problem& shape = builder.problem();
  const std::uint64_t hops = std::bit_width(static_cast<unsigned>(builder.size()));
  builder.rounds_over_blocks(1, 2 + divide_up(hops * builder.pacing().chunks_in_flight(), builder.size()));
  bruck steps(builder);
  if (shape.kind == collective::all_gather) return steps.all_gather();
  return shape.kind == collective::reduce_scatter ? steps.reduce_scatter() : steps.all_to_all();
}

}  // namespace rondo::detail
