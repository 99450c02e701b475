#pragma once

#include <rondo/options.hpp>

#include "collectives/plan/plan_builder.hpp"

#include <array>

namespace rondo::detail {

// Each writes one rank's plan for the builder's problem, which must be one that it `implements`.
void plan_ring(plan_builder& builder);
void plan_recursive_doubling(plan_builder& builder);
void plan_halving_doubling(plan_builder& builder);
void plan_tree(plan_builder& builder);
void plan_one_shot(plan_builder& builder);
void plan_two_shot(plan_builder& builder);
void plan_two_level(plan_builder& builder);
void plan_hierarchical(plan_builder& builder);
void plan_bruck(plan_builder& builder);

/// Earlier ones win a tie.
inline constexpr std::array all_algorithms{
    algorithm::one_shot, algorithm::two_shot,         algorithm::recursive_doubling,
    algorithm::ring,     algorithm::halving_doubling, algorithm::two_level,
    algorithm::tree,     algorithm::hierarchical,     algorithm::bruck,
};

bool implements(algorithm method, collective kind) noexcept;

/// Whether each result is one reduction over all the raw inputs, in rank order, and so is rounded only once.
constexpr bool folds_in_rank_order(algorithm method) noexcept {
  return method == algorithm::one_shot || method == algorithm::two_shot;
}

/// Whether each result combines the inputs from left to right in rank order, though perhaps in several reductions.
constexpr bool keeps_rank_order(algorithm method, collective kind) noexcept {
  return folds_in_rank_order(method) || (method == algorithm::ring && is_scan(kind));
}

/// Whether the ring opens into a chain, through which the whole buffer flows once.
constexpr bool is_chain(algorithm method, collective kind) noexcept {
  return method == algorithm::ring && (has_root(kind) || is_scan(kind));
}

/// Whether one of its reductions may read peers on this host and on others, whose chunks must then be of one size.
constexpr bool mixes_links(algorithm method, collective kind) noexcept {
  return reduces(kind) && (folds_in_rank_order(method) || method == algorithm::tree);
}

plan make_plan(algorithm method, const problem& shape, const topology& layout, int rank, const pacing& pace);

}  // namespace rondo::detail
