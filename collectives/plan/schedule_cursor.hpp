#pragma once

#include "collectives/plan/schedule.hpp"

#include <algorithm>
#include <limits>

namespace rondo::detail {

/// How far one run of a schedule has come, and so which steps may begin. The engine and the checker both obey it.
class schedule_cursor {
 public:
  struct position {
    std::uint64_t round = 0;
    std::uint32_t index = 0;
    /// Steps before this one that have begun and are not complete.
    std::uint32_t in_flight = 0;
    std::uint64_t completed = 0;
  };

  void reset(const schedule& work) {
    work_ = &work;
    positions_.assign(work.queues.size(), {});
    unfinished_queues_ = work.queues.size();
    round_limit_ = work.plan.window;
  }

  bool finished() const noexcept { return unfinished_queues_ == 0; }
  const position& at(std::size_t queue) const noexcept { return positions_[queue]; }
  std::uint32_t next_step(std::size_t queue) const noexcept { return work_->queues[queue].steps[at(queue).index]; }

  /// Whether the queue has a step left, in a round that the window has reached.
  bool has_next(std::size_t queue) noexcept {
    const std::uint64_t round = at(queue).round;
    if (round < round_limit_) return true;
    if (round == work_->plan.rounds) return false;
    move_window();
    return round < round_limit_;
  }

  /// Whether the queue's next step is next in all its queues, and free of hazards.
  /// A link lends one message at a time, so a receive waits for the one before it, unless `overlapping`.
  bool may_begin(std::size_t queue, bool overlapping = false) const noexcept {
    const std::uint64_t round = at(queue).round;
    const schedule::constraints& rule = work_->rules[next_step(queue)];
    return std::ranges::all_of(rule.tickets,
                               [&](schedule::ticket own) {
                                 const position& there = at(own.queue);
                                 const bool busy = there.in_flight > 0 && !overlapping && is_receive(own.queue);
                                 return there.round == round && there.index == own.index && !busy;
                               }) &&
           std::ranges::all_of(rule.after, [&](schedule::ticket other) {
             return round < other.lead ||
                    at(other.queue).completed > ((round - other.lead) * length_of(other.queue)) + other.index;
           });
  }

  void begin(std::uint32_t step) noexcept {
    for (const schedule::ticket own : work_->rules[step].tickets) {
      position& there = positions_[own.queue];
      ++there.in_flight;
      if (++there.index == length_of(own.queue)) {
        there.index = 0;
        ++there.round;
      }
    }
  }

  void complete(std::uint32_t step) noexcept {
    for (const schedule::ticket own : work_->rules[step].tickets) complete_oldest(own.queue);
  }

  void complete_oldest(std::size_t queue) noexcept {
    position& there = positions_[queue];
    ++there.completed;
    if (--there.in_flight == 0 && there.round == work_->plan.rounds) --unfinished_queues_;
  }

 private:
  std::uint64_t length_of(std::size_t queue) const noexcept { return work_->queues[queue].steps.size(); }
  bool is_receive(std::size_t queue) const noexcept { return work_->queues[queue].way == schedule::direction::receive; }

  void move_window() noexcept {
    std::uint64_t finished_rounds = std::numeric_limits<std::uint64_t>::max();
    for (std::size_t queue = 0; queue < positions_.size(); ++queue) {
      finished_rounds = std::min(finished_rounds, at(queue).completed / length_of(queue));
    }
    round_limit_ = std::min(finished_rounds + work_->plan.window, work_->plan.rounds);
  }

  const schedule* work_ = nullptr;
  std::vector<position> positions_;
  std::size_t unfinished_queues_ = 0;
  std::uint64_t round_limit_ = 0;
};

}  // namespace rondo::detail
