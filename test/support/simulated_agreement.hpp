#pragma once

#include "collectives/recovery/agreement.hpp"
#include "test/support/random_problem.hpp"

#include <functional>

namespace rondo::test {

/// The real `agreement`s of a job, on a virtual clock and on connections that delay, reorder, break and lose messages.
class simulated_agreement {
 public:
  using duration = detail::clock::duration;

  /// Times count from here.
  static constexpr detail::time_point dawn{std::chrono::hours(1)};
  /// As the end of a freeze or a cut, this is after every rank has given up.
  static constexpr duration for_good = std::chrono::hours(1);
  static constexpr duration longest_silence = std::chrono::milliseconds(1500);

  simulated_agreement(dice& random, int size) : random_(random), ranks_(size) {}

  /// The rank calls for a recovery at `when`, with a deadline `patience` later. If it `writes_off`, it does so after
  /// `longest_silence`.
  void arrive(duration when, duration patience, detail::agreement::setup given, bool writes_off = false);
  void kill(duration when, int rank);
  /// Unless it has finished, it lets go of its listener, which to the others is a death.
  void cancel(duration when, int rank);
  void freeze(duration from, duration until, int rank) { ranks_[rank].frozen = {dawn + from, dawn + until}; }
  /// Drops the packets between the two.
  void cut(duration from, duration until, int rank, int other) {
    cuts_[std::minmax(rank, other)] = {dawn + from, dawn + until};
  }
  /// A firewall refuses the calls between the two, which to each is the other's death.
  void reject(int rank, int other) { rejected_.insert(std::minmax(rank, other)); }
  /// Breaks the connections that `rank` has made.
  void reset(duration when, int rank);

  /// Until nothing more happens. Throws `std::logic_error` if a rank is still undecided then, or took too long.
  void run();

  /// What the rank had learnt by its end, whether or not that has it as a member.
  const detail::recovery_decision* decision(int rank) const;
  /// It has died, given up, or learnt that it was left out.
  bool is_gone(int rank) const { return ranks_[rank].is_gone; }
  bool was_stopped(int rank) const { return ranks_[rank].was_stopped; }
  bool any_death_was_proven() const noexcept { return any_burial_; }
  /// The most that any rank has had at once.
  int most_connections() const noexcept { return most_connections_; }
  /// When the last rank learnt of a decision, or gave up.
  duration ended() const noexcept { return ended_ - dawn; }

 private:
  /// The caller and the callee.
  using line = std::pair<int, int>;

  struct interval {
    detail::time_point from;
    detail::time_point until;

    detail::time_point first_outside(detail::time_point when) const {
      return when >= from && when < until ? until : when;
    }
  };
  struct participant {
    std::optional<detail::agreement> state;
    detail::time_point arrives;
    detail::time_point must_end_by;
    detail::time_point alarm = detail::never;
    std::set<int> contacts;
    /// The version that it has sent on each of its connections.
    std::map<line, std::uint64_t> told;
    /// The calls from and to it that have not been answered.
    std::set<line> dialling;
    bool will_tell = false;
    interval frozen;
    bool is_gone = false;
    bool was_stopped = false;
  };

  void at(detail::time_point when, std::function<void()> event) { agenda_.emplace(when, std::move(event)); }
  void on_rank(detail::time_point when, int rank, std::function<void()> event);
  void after_trip(int from, int to, std::function<void()> event);
  bool is_taking_part(int rank) const;
  void react(int rank);
  void dial(line ends);
  void stop_dialling(line ends);
  void count_connections(int rank);
  void watch_host(line ends);
  void tell(int rank);
  void hang_up(const std::function<bool(line)>& which);
  void leave(int rank, bool is_gone);

  dice& random_;
  std::vector<participant> ranks_;
  std::map<line, interval> cuts_;
  std::set<line> rejected_;
  std::set<line> watched_;
  std::set<line> lines_;
  std::multimap<detail::time_point, std::function<void()>> agenda_;
  detail::time_point now_ = dawn;
  detail::time_point ended_ = dawn;
  bool any_burial_ = false;
  int most_connections_ = 0;
};

}  // namespace rondo::test
