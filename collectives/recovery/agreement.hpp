#pragma once

#include <rondo/error.hpp>

#include "collectives/recovery/write_offs.hpp"
#include "runtime/os/clock.hpp"

#include <bit>
#include <map>
#include <set>
#include <utility>

namespace rondo::detail {

/// One rank's part in choosing the successor of a communicator, by single-decree Paxos. It has no I/O and no clock:
/// its owner stays connected to its `contacts`, sends a message over every connection when `version` changes, and
/// calls `advance` after each event and at `alarm`. Ranks pass each other's votes on, so the leader needs no more
/// connections than any other.
///
/// The lowest rank that is present leads. Its promise to a ballot of its own is Paxos's "prepare", and its acceptance
/// is the proposal; the others copy both. Under `quorum::survivors` a quorum is a majority of the ranks not proven
/// dead, so it shrinks as ranks die, and a death may take the only overlap of two quorums with it. Therefore the leader
/// waits in each phase for every rank that it has heard of, and settles for a quorum only once their time is up.
class agreement {
 public:
  /// How long a rank gets for each answer once the deadline has passed. News takes longer to cross a large job.
  static constexpr std::chrono::milliseconds phase_timeout_for(int size) {
    return std::chrono::milliseconds(1000 + (500 * std::bit_width(static_cast<unsigned>(size / 128))));
  }
  /// It is over this long after the deadline, at the latest.
  static constexpr std::chrono::milliseconds longest_overtime(int size) { return 10 * phase_timeout_for(size); }

  struct setup {
    int rank = 0;
    int size = 0;
    std::uint64_t first_incomplete = 0;
    /// What ended the communicator, if anything has.
    std::optional<failure> cause;
    std::vector<member> applicants;
    /// The id of the new roster, should this rank be the one to propose it.
    std::uint64_t fresh_group = 0;
    /// When absent ranks are left out. Of all ranks' deadlines, the earliest applies.
    time_point deadline = never;
    /// Empty if the caller gave the deadline. Otherwise time for which this rank is stopped does not count, and a rank
    /// is not waited for once its host has been silent, or `cause` has blamed it as dead, for this long.
    std::optional<clock::duration> longest_silence;
    rondo::quorum quorum = quorum::survivors;
  };

  agreement(setup given, time_point now);
  agreement(const agreement&) = delete;
  agreement& operator=(const agreement&) = delete;
  ~agreement() = default;

  /// Throws `protocol_error` for a message that no rank of this communicator could have.
  void hear(agreement_message theirs, time_point now);
  /// `rank` has refused a connection, so it will never take part again.
  void mark_dead(int rank);
  /// The host of `rank` has been silent for `longest_silence`.
  void note_silence(int rank, time_point now);
  /// Whether the kernel of that contact holds a connection from this rank.
  void note_contact(int rank, bool is_held);
  void advance(time_point now);
  time_point alarm() const noexcept { return alarm_; }

  const std::set<int>& contacts() const noexcept { return contacts_; }
  std::uint64_t version() const noexcept { return version_; }
  /// For a connection that has been told all up to the version `told`.
  agreement_message current(time_point now, std::uint64_t told) const;

  bool is_over() const noexcept { return is_decided_ || gave_up_; }
  /// Null until there is one, and for good if this rank gave up. It may leave this rank out.
  const recovery_decision* decision() const noexcept { return is_decided_ ? &value_ : nullptr; }
  /// The ranks that are not proven dead, and did not answer or stopped answering.
  std::vector<int> missing() const;
  int living() const noexcept { return size_ - static_cast<int>(dead_.size()); }

 private:
  struct known_vote : vote {
    /// The `version_` at which this rank learnt of it.
    std::uint64_t learnt = 0;
  };
  using voters = std::vector<const vote*>;

  void discount_stop(time_point now);
  void review_write_offs(time_point now);
  bool is_written_off(int rank) const { return rank != own_.rank && written_off_.contains(rank); }
  void promise(ballot latest, time_point now);
  void accept();
  void note_own_vote();
  void choose_contacts(time_point now);

  void follow(time_point now);
  void lead(time_point now);
  bool all_are_accounted_for(time_point now);
  bool collect_answers(ballot vote::* answer, time_point now);
  void propose();

  int current_leader() const;
  voters present() const;
  voters agreeing(ballot vote::* answer) const;
  bool is_quorum(const voters& counted) const;
  /// False until `when`, and sets the alarm for it.
  bool is_due_or_set_alarm(time_point when, time_point now);

  int size_;
  std::chrono::milliseconds phase_timeout_;
  rondo::quorum quorum_;
  std::uint64_t fresh_group_;

  std::uint64_t version_ = 1;
  /// The latest of each rank that is not dead, this one included.
  std::map<int, known_vote> votes_;
  known_vote& own_;
  std::set<int> dead_;
  write_offs written_off_;
  std::set<int> held_;
  ballot proposed_;
  recovery_decision value_;
  bool is_decided_ = false;
  bool gave_up_ = false;

  /// Those that the failure blames as dead.
  std::vector<int> blamed_;
  std::set<int> contacts_;
  /// Leaders that took too long.
  std::set<int> deposed_;
  int leader_;

  time_point began_;
  time_point deadline_;
  std::optional<clock::duration> longest_silence_;
  time_point last_write_off_;
  time_point alarm_ = never;
  time_point leader_since_;
  /// When the promised ballot entered its present phase.
  time_point phase_began_;
};

}  // namespace rondo::detail
