#pragma once

#include "collectives/engine/operation.hpp"
#include "collectives/engine/statistics.hpp"
#include "collectives/plan/plan.hpp"

#include <boost/container/static_vector.hpp>

#include <functional>

namespace rondo::detail {

/// How far a straight run came. A `run` goes on from there.
struct straight_progress {
  /// This many of the plan's steps are complete.
  std::uint32_t steps = 0;
  /// The next is a send that its link has accepted.
  bool next_is_sending = false;
};

/// Called when a link has no message or no room, with how often it has been called before. It pauses for a moment, or
/// returns false if the run should stop trying.
using brief_wait = std::function<bool(int earlier_waits)>;

/// A small collective whose arguments have been checked and whose plan is known, so that starting it only takes its
/// buffers, its tag and its number. It never changes.
///
/// With nothing else running, its steps need no queues and no hazards: taking them in the plan's order, each to its
/// end, is always right. That works for as long as the peers keep up. It reads no clock and allocates nothing.
class straight_run {
 public:
  /// Empty unless `op`, which has been planned, is small and has a single round.
  static std::optional<straight_run> of(const operation& op);

  /// All but the number and the tag.
  const signature& call() const noexcept { return call_; }

  struct arguments {
    signature call;
    const std::byte* input;
    std::byte* output;
    const brief_wait& wait;
  };

  /// True if it has finished. Otherwise `reached` says where it stopped: at a step that would wait longer, or at a
  /// message that is not the one expected. Throws `link_fault`.
  bool attempt(const arguments& given, routes& links, statistics& counts, straight_progress& reached) const;

 private:
  static constexpr std::size_t most_steps = 16;
  static constexpr std::size_t most_sources = 32;

  /// A `location`, in bytes.
  struct bytes_at {
    space where;
    std::uint32_t at;
  };
  struct source {
    bytes_at from;
    std::uint32_t weight;
  };
  struct simple_step {
    bytes_at to;
    std::uint32_t count;
    std::uint32_t bytes;
    lending mode;
    /// How many of `sources_` are its own. They follow those of the step before.
    std::uint8_t sources;
  };
  class attempt_state;

  signature call_;
  fold_kernel kernel_ = nullptr;
  boost::container::static_vector<simple_step, most_steps> steps_;
  boost::container::static_vector<source, most_sources> sources_;
};

}  // namespace rondo::detail
