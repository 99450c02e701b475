#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

namespace rondo::detail {

/// What a rank that waits would take from the ranks that it waits for.
struct contention {
  /// They share an `io_context`.
  bool for_thread = false;
  /// Their machine has more ranks than cores.
  bool for_core = false;
  /// Their control group may use less than a core for each.
  bool for_quota = false;
};

/// How long a wait may spin before it sleeps.
///
/// Spinning pays if the peer answers meanwhile. It does not if the peer is far away or late, or if it needs the core
/// that the spinning takes. So after spins that were wasted, more and more waits get only a glance, and one spin that
/// pays ends that.
class spin_policy {
 public:
  using duration = std::chrono::nanoseconds;

  static constexpr duration glance = std::chrono::microseconds(2);
  static constexpr duration longest = std::chrono::microseconds(300);
  /// Under a quota even a spin that pays is taken from the program's own work. This is about what a sleep costs.
  static constexpr duration longest_under_quota = std::chrono::microseconds(20);
  static constexpr int most_glances = 63;

  /// A `fixed` time does not adapt.
  spin_policy(std::optional<duration> fixed, contention rivals) noexcept
      : full_(fixed.value_or(rivals.for_quota ? longest_under_quota : longest)), adapts_(!fixed) {}

  /// For the next wait, which then ends in `paid` or `wasted`.
  duration limit() const noexcept { return glances_left_ > 0 ? glance : full_; }

  void paid() noexcept { glances_left_ = next_glances_ = 0; }

  void wasted() noexcept {
    if (glances_left_ > 0) {
      --glances_left_;
    } else if (adapts_) {
      glances_left_ = next_glances_;
      next_glances_ = std::min((2 * next_glances_) + 1, most_glances);
    }
  }

  /// Whether the last spin paid, so that a short one need not be timed or reported.
  bool is_paying() const noexcept { return next_glances_ == 0 && full_ >= glance; }

 private:
  duration full_;
  bool adapts_;
  int glances_left_ = 0;
  int next_glances_ = 0;
};

}  // namespace rondo::detail
