// A pipelined binary tree. Sums flow up to the root and results flow down, a chunk at a time, so the latency grows with
// log2 N while all levels work at once. An inner rank sends each byte up to three times. Each subtree is a run of the
// ring, which keeps most edges inside a host.

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/ring.hpp"

#include <bit>
#include <optional>

namespace rondo::detail {
namespace {

struct tree_node {
  std::optional<int> parent;
  /// Each with the size of its subtree.
  std::vector<operand> children;
};

// The first rank of a run is its root, and the two halves of the rest are its subtrees.
tree_node find_tree_node(const std::vector<int>& order, int position) {
  tree_node node;
  int first = 0;
  int last = static_cast<int>(order.size());
  const auto middle = [&] { return first + 1 + ((last - first) / 2); };
  while (first != position) {
    node.parent = order[first];
    std::tie(first, last) = position < middle() ? std::pair(first + 1, middle()) : std::pair(middle(), last);
  }
  for (const auto& [begin, end] : {std::pair(first + 1, middle()), std::pair(middle(), last)}) {
    if (begin < end) node.children.push_back({peer(order[begin]), static_cast<std::uint32_t>(end - begin)});
  }
  return node;
}

}  // namespace

void plan_tree(plan_builder& builder) {
  const collective kind = builder.problem().kind;
  const std::vector<int> order = builder.topology().ring_from(has_root(kind) ? builder.problem().root : 0);
  const tree_node node = find_tree_node(order, ring(order, builder.rank()).position());
  // A leaf of an all-reduce must run ahead by a chunk's whole trip to the root and back.
  const std::uint64_t hops = kind == collective::all_reduce ? std::bit_width(order.size()) : 1;
  builder.rounds_over_blocks(1, hops * (4 + builder.pacing().chunks_in_flight()));
  const slice all = builder.whole();

  location data = builder.input();
  if (reduces(kind) && !node.children.empty()) {
    std::vector<operand> operands{{data}};
    operands.insert(operands.end(), node.children.begin(), node.children.end());
    data = kind == collective::reduce && node.parent ? builder.scratch(all.length) : builder.output();
    builder.reduce(data, operands, all);
  }
  if (reduces(kind) && node.parent) builder.send(data, *node.parent, all);
  if (kind == collective::reduce) return;

  if (node.parent) {
    data = builder.output();
    builder.receive(data, *node.parent, all);
  }
  for (const operand& child : node.children) builder.send(data, child.from.rank(), all);
  builder.copy(builder.output(), data, all);
}

}  // namespace rondo::detail
