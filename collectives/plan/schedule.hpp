#pragma once

#include "collectives/plan/plan.hpp"

namespace rondo::detail {

/// A plan, with what each step waits for.
///
/// Steps stand in queues: one for what goes to each peer, one for what comes from each, and one for local work.
/// A queue runs its steps in order, round after round, and overtakes the others as far as memory hazards allow.
struct schedule {
  enum class direction : std::uint8_t { send, receive, local };

  struct queue {
    direction way;
    int peer;
    std::vector<std::uint32_t> steps;
  };

  /// A step's position in a queue.
  struct ticket {
    std::uint32_t queue;
    std::uint32_t index;
    /// In a list of steps to wait for: how many rounds earlier that one runs, since its delay is shorter.
    std::uint32_t lead = 0;
  };

  struct constraints {
    /// A reduction stands in the queue of each peer that it reads, in the order of its operands.
    std::vector<ticket> tickets;
    /// The steps on the same elements that must be complete first.
    std::vector<ticket> after;
  };

  explicit schedule(detail::plan source);

  detail::plan plan;
  std::vector<queue> queues;
  /// One for each step.
  std::vector<constraints> rules;
};

}  // namespace rondo::detail
