#pragma once

#include "collectives/control/control_plane.hpp"
#include "collectives/engine/engine.hpp"
#include "runtime/log/logger.hpp"

#include <boost/intrusive/set.hpp>

namespace rondo::detail {

/// Looks into operations that take long and links that fail: it has ranks compare their calls, warns, and in the end
/// throws the `reported_failure` that says who is to blame.
class watchdog {
 public:
  /// Looks after an operation that fails alone, and returns when it next needs to, or `never` if that has ended.
  using reviewer = std::function<time_point(operation& op, time_point now)>;

  /// For how long a collective waits before the ranks compare their calls.
  static constexpr clock::duration stall_time = std::chrono::milliseconds(200);
  /// How long before its deadline the ranks are asked who holds `op` up.
  static clock::duration time_to_answer(const operation& op) noexcept;

  /// The two timeouts are as in `options`.
  watchdog(const engine& collectives, control_plane& control, const verdicts& wording, logger log,
           clock::duration timeout, clock::duration unreachable_timeout, reviewer review_failing_alone);

  /// Watches `op` until its `watched` hook is unlinked. Returns when it first needs looking at.
  time_point watch(operation& op) noexcept;

  /// A peer that fails also ends its links, so its own account of why gets some time to arrive.
  void suspect(link_fault fault, time_point now);
  /// A message from another collective shows that two ranks disagree, but not on what. The ranks get some time to
  /// compare the earlier of the two calls.
  void suspect(disagreement symptom, time_point now);
  /// For a link that nothing here may be using. It is no fault if the peer turns out to have closed.
  void note_lost_link(link_fault fault) { lost_links_.push_back(std::move(fault)); }
  bool has_suspect() const noexcept { return suspect_ || symptom_; }
  /// Whether every lost link that it was told of has turned out to be no fault.
  bool has_excused_all() const noexcept { return !has_suspect() && lost_links_.empty(); }

  /// Returns when it next needs to be called.
  time_point review(time_point now);

 private:
  struct suspicion {
    link_fault fault;
    std::uint32_t census;
    time_point verdict_at;
    bool is_lost_link = false;
  };

  void discount_stop(time_point now);
  time_point review_all(time_point now);
  void review_lost_links(time_point now);
  time_point review_suspect(const suspicion& open, time_point now) const;
  time_point review_symptom(time_point now);
  time_point review_stall(time_point now);
  time_point review_deadlines(time_point now);
  time_point review_deadline(operation& op, time_point now, std::uint32_t& census);

  struct review_time {
    using type = time_point;
    const time_point& operator()(const operation& op) const noexcept { return op.review_at; }
  };
  using agenda = boost::intrusive::multiset<
      operation, boost::intrusive::member_hook<operation, decltype(operation::watched), &operation::watched>,
      boost::intrusive::key_of_value<review_time>, boost::intrusive::constant_time_size<false>>;

  reviewer review_failing_alone_;
  const engine& collectives_;
  control_plane& control_;
  const verdicts& verdicts_;
  logger log_;
  clock::duration longest_sleep_;
  clock::duration grace_after_silence_;
  /// When it has asked to be called. A call that comes much later shows that the process was stopped.
  time_point due_ = never;
  agenda agenda_;
  std::vector<link_fault> lost_links_;
  std::optional<suspicion> suspect_;
  std::optional<disagreement> symptom_;
  time_point symptom_stands_at_;
  /// The collectives before this one need no comparing.
  std::uint64_t compared_until_ = 0;
  time_point next_comparison_;
  time_point quiet_until_;
};

}  // namespace rondo::detail
