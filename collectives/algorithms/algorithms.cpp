#include "collectives/algorithms/algorithms.hpp"

namespace rondo::detail {

bool implements(algorithm method, collective kind) noexcept {
  using enum collective;
  switch (method) {
    case algorithm::one_shot: return true;
    case algorithm::ring: return kind != gather && kind != scatter && kind != all_to_all;
    case algorithm::hierarchical: return implements(algorithm::ring, kind) && !is_scan(kind);
    case algorithm::tree:
    case algorithm::two_shot: return kind == all_reduce || kind == broadcast || kind == reduce;
    case algorithm::bruck: return kind == all_gather || kind == reduce_scatter || kind == all_to_all;
    case algorithm::recursive_doubling: return kind == all_reduce || is_scan(kind);
    case algorithm::halving_doubling:
    case algorithm::two_level: return kind == all_reduce;
    case algorithm::automatic: break;
  }
  return false;
}

plan make_plan(algorithm method, const problem& shape, const topology& layout, int rank, const pacing& pace) {
  plan_builder builder(shape, layout, rank, pace);
  // For a lone rank one-shot is a copy, and the others may assume that there is someone to talk to.
  switch (layout.size() == 1 ? algorithm::one_shot : method) {
    case algorithm::ring: plan_ring(builder); break;
    case algorithm::recursive_doubling: plan_recursive_doubling(builder); break;
    case algorithm::halving_doubling: plan_halving_doubling(builder); break;
    case algorithm::tree: plan_tree(builder); break;
    case algorithm::two_shot: plan_two_shot(builder); break;
    case algorithm::two_level: plan_two_level(builder); break;
    case algorithm::hierarchical: plan_hierarchical(builder); break;
    case algorithm::bruck: plan_bruck(builder); break;
    case algorithm::one_shot:
    case algorithm::automatic: plan_one_shot(builder); break;
  }
  return builder.finish();
}

}  // namespace rondo::detail
