#include "collectives/control/watchdog.hpp"

#include <algorithm>

namespace rondo::detail {
namespace {

using namespace std::chrono_literals;

constexpr clock::duration census_time = 200ms;
constexpr clock::duration comparison_time = 500ms;
constexpr clock::duration latest_warning = 60s;
constexpr clock::duration suspects_grace = 1s;
constexpr clock::duration shortest_stop = 100ms;

clock::duration allowance_of(const operation& op) { return op.deadline - op.started - op.time_stopped; }

time_point next_report(const operation& op) {
  return op.watch.warned ? op.deadline : op.started + op.time_stopped + std::min(latest_warning, allowance_of(op) / 2);
}

}  // namespace

watchdog::watchdog(const engine& collectives, control_plane& control, const verdicts& wording, logger log,
                   clock::duration timeout, clock::duration unreachable_timeout, reviewer review_failing_alone)
    : review_failing_alone_(std::move(review_failing_alone)),
      collectives_(collectives),
      control_(control),
      verdicts_(wording),
      log_(std::move(log)),
      longest_sleep_(std::clamp<clock::duration>(timeout / 16, 10ms, 2s)),
      grace_after_silence_(std::min(suspects_grace, unreachable_timeout / 25)) {}

clock::duration watchdog::time_to_answer(const operation& op) noexcept {
  return std::min(census_time, allowance_of(op) / 4);
}

time_point watchdog::watch(operation& op) noexcept {
  op.watch = {};
  op.time_stopped = {};
  if (op.key) {
    op.review_at = std::min(op.started + stall_time, op.deadline - time_to_answer(op));
  } else if (op.type != operation_type::collective && op.waits_for_ever()) {
    return due_;  // An idle server is no cause for a warning.
  } else {
    op.review_at = op.fails_alone ? op.deadline : next_report(op) - time_to_answer(op);
  }
  // Most operations have the same timeout, and so belong at the end.
  agenda_.insert(agenda_.end(), op);
  return due_ = std::min({due_, op.started + stall_time, op.review_at});
}

void watchdog::suspect(link_fault fault, time_point now) {
  // A silence has used up most of the time within which it must be reported.
  const clock::duration grace = fault.cause.code == errc::unreachable ? grace_after_silence_ : suspects_grace;
  if (!suspect_) suspect_ = {std::move(fault), control_.ask_everyone(), now + grace};
}

void watchdog::suspect(disagreement symptom, time_point now) {
  symptom_ = std::move(symptom);
  symptom_stands_at_ = now + comparison_time;
}

time_point watchdog::review(time_point now) {
  if (now - shortest_stop > due_) discount_stop(now);
  due_ = review_all(now);
  // A stop that began and ended during one sleep would go unnoticed.
  if (!agenda_.empty()) due_ = std::min(due_, now + longest_sleep_);
  return due_;
}

// A handler that blocks the `io_context` looks the same, and has kept the operations from running just as much.
void watchdog::discount_stop(time_point now) {
  for (operation& op : agenda_) {
    if (op.has_own_deadline || op.deadline == never) continue;
    const clock::duration stopped = now - std::max(due_, op.started);
    op.deadline += stopped;
    op.time_stopped += stopped;
    op.watch.census = 0;
  }
}

time_point watchdog::review_all(time_point now) {
  if (symptom_) return review_symptom(now);
  review_lost_links(now);
  const time_point next = suspect_ ? review_suspect(*suspect_, now) : review_stall(now);
  return std::min(next, review_deadlines(now));
}

// News of a departure may only come with the census that a suspicion starts.
void watchdog::review_lost_links(time_point now) {
  const auto is_excused = [&](const link_fault& fault) { return control_.last_census().has_departed(fault.peer); };
  std::erase_if(lost_links_, is_excused);
  if (suspect_ && suspect_->is_lost_link && is_excused(suspect_->fault)) suspect_.reset();
  if (suspect_ || lost_links_.empty()) return;
  suspect(lost_links_.front(), now);
  suspect_->is_lost_link = true;
}

time_point watchdog::review_suspect(const suspicion& open, time_point now) const {
  // A shortage of descriptors or memory is this rank's own.
  if (const auto& [peer, cause] = open.fault; cause.code == errc::limit_reached) {
    throw control_plane::reported_failure{
        verdicts_.own(cause.code, fmt::format("cannot talk to {}: {}", verdicts_.name(peer), cause.message))};
  }
  const census_answer& answer = control_.last_census().answer_of(open.fault.peer);
  if (answer.round == census_answer::departed) {
    if (open.fault.cause.code == errc::rank_died)
      throw control_plane::reported_failure{verdicts_.vanished(open.fault.peer, open.fault.cause)};
    throw control_plane::reported_failure{verdicts_.left_early(open.fault.peer, answer.calls)};
  }
  if (now < open.verdict_at) return open.verdict_at;
  throw control_plane::reported_failure{verdicts_.link_lost(open.fault, answer.round >= open.census)};
}

time_point watchdog::review_symptom(time_point now) {
  control_.compare_everywhere(*symptom_->to_compare);
  if (now < symptom_stands_at_) return symptom_stands_at_;
  throw control_plane::reported_failure{verdicts_.mismatch(*symptom_)};
}

// Ranks that disagree may be waiting on different peers, and then no message would ever show it.
time_point watchdog::review_stall(time_point now) {
  if (collectives_.operations().empty()) return never;
  const operation& running = collectives_.operations().front();
  if (running.number >= compared_until_) {
    // Where many are outstanding, each may be old by the time that it is the first, with nothing wrong.
    const time_point due = std::max(running.started + stall_time, next_comparison_);
    if (now < due) return due;
    control_.compare_everywhere({running.number, running.call, control_.rank()});
    compared_until_ = running.number + 1;
    next_comparison_ = now + stall_time;
  }
  return collectives_.operations().size() > 1 ? now + stall_time : never;
}

time_point watchdog::review_deadlines(time_point now) {
  time_point next = never;
  std::uint32_t census = 0;
  auto each = agenda_.begin();
  while (each != agenda_.end() && each->review_at <= now) {
    operation& op = *each++;
    const time_point again = op.fails_alone ? review_failing_alone_(op, now) : review_deadline(op, now, census);
    next = std::min(next, again);
    // One that only waits for answers stays due, since the last of them may come at any moment.
    if (op.watch.census != 0 && now >= next_report(op)) continue;
    op.watched.unlink();
    if (again == never && op.fails_alone) continue;
    op.review_at = std::max(again, now + clock::duration(1));
    agenda_.insert(op);
  }
  return each == agenda_.end() ? next : std::min(next, each->review_at);
}

// The census starts ahead of the warning and of the deadline, so that its answers are there in time.
time_point watchdog::review_deadline(operation& op, time_point now, std::uint32_t& census) {
  if (now >= op.deadline - time_to_answer(op) && !op.watch.warned) op.watch = {.warned = true};
  const time_point due = next_report(op);
  if (op.watch.census == 0) {
    if (now < due - time_to_answer(op)) return due - time_to_answer(op);
    if (census == 0) census = control_.ask_everyone();
    op.watch = {op.watch.warned, census, std::max(due, now + time_to_answer(op))};
  }
  if (now < due) return due;
  if (now < op.watch.answers_due && !control_.last_census().is_complete(op.watch.census)) return op.watch.answers_due;

  const auto diagnose = [&] {
    // Collectives finish in order, so a later one is held up by whatever holds up the first.
    const bool is_collective = op.type == operation_type::collective;
    return verdicts_.held_up(is_collective ? collectives_.operations().front() : op, now - op.started - op.time_stopped,
                             control_.last_census(), op.watch.census,
                             is_collective ? collectives_.awaited_peer() : op.peer());
  };
  if (op.watch.warned) throw control_plane::reported_failure{verdicts::past_deadline(diagnose())};
  if (now >= quiet_until_) {
    log_.warn("{}", diagnose().message);
    quiet_until_ = now + ((due - op.started - op.time_stopped) / 2);
  }
  op.watch = {.warned = true};
  return std::max(now, op.deadline - time_to_answer(op));
}

}  // namespace rondo::detail
