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
/// that the spinning takes. So after spins that were wasted, more and more waits get only a short spin, and one spin
/// that pays ends that.
class spin_policy {
 public:
  using duration = std::chrono::nanoseconds;

  static constexpr duration shortest = std::chrono::microseconds(2);
  static constexpr duration longest = std::chrono::microseconds(300);
  /// Under a quota even a spin that pays is taken from the program's own work. This is about what a sleep costs.
  static constexpr duration longest_under_quota = std::chrono::microseconds(20);
  static constexpr int most_short_spins = 63;

  /// A `fixed` time does not adapt.
  spin_policy(std::optional<duration> fixed, contention rivals) noexcept
      : full_(fixed.value_or(rivals.for_quota ? longest_under_quota : longest)), adapts_(!fixed) {}

  /// For the next wait, which then ends in `paid` or `wasted`.
  duration limit() const noexcept { return short_spins_left_ > 0 ? shortest : full_; }

  void paid() noexcept { short_spins_left_ = next_short_spins_ = 0; }

  void wasted() noexcept {
    if (short_spins_left_ > 0) {
      --short_spins_left_;
    } else if (adapts_) {
      short_spins_left_ = next_short_spins_;
      next_short_spins_ = std::min((2 * next_short_spins_) + 1, most_short_spins);
    }
  }

  /// Whether the last spin paid, so that a short one need not be timed or reported.
  bool is_paying() const noexcept { return next_short_spins_ == 0 && full_ >= shortest; }

 private:
  duration full_;
  bool adapts_;
  int short_spins_left_ = 0;
  int next_short_spins_ = 0;
};

}  // namespace rondo::detail
