#pragma once

#include "collectives/control/ledger.hpp"
#include "collectives/control/message_channel.hpp"
#include "collectives/control/verdicts.hpp"
#include "net/link/link_table.hpp"

#include <set>

namespace rondo::detail {

/// The ranks a power of two away in either direction: O(log N) of them, and as many hops to reach anyone.
std::vector<int> control_neighbours(int rank, int size);

/// What ranks tell each other apart from data: failures, goodbyes, and the gossip that diagnoses a stall.
/// A call that learns of a failure throws it, as `reported_failure` or `disagreement`.
class control_plane {
 public:
  /// A diagnosis that is complete as it stands.
  struct reported_failure {
    failure diagnosis;
  };

  control_plane(int rank, int size, link_table& links, const verdicts& wording);

  /// A control link has opened. A bridge, which was dialled to get around ranks that left, proves nothing by ending
  /// until its peer has spoken on it.
  void add_neighbour(int peer, bool is_bridge);
  /// A bridge could not be opened.
  void give_up_on(int peer, time_point now);

  /// Reads and answers all that has arrived.
  void poll(time_point now);
  /// Bridges the gaps of ranks that have left, when it is time. Returns when it next will be.
  time_point bridge_gaps(time_point now);

  int rank() const noexcept { return rank_; }
  std::uint64_t calls() const noexcept { return ledger_.calls(); }
  /// As `ledger::record`.
  void record(const signature& call, std::size_t unfinished);
  /// Whether the next call needs comparing with others: a rank has left, or has said what it called that far.
  bool must_check_next() const noexcept { return first_to_leave_ || ledger_.expects_calls(); }
  /// A cheaper `record`, for a call that needs no such check, while nothing is outstanding.
  void record_unchecked(const signature& call) noexcept { ledger_.append(call); }

  /// Has every rank compare its call with this one.
  void compare_everywhere(const claim& call);
  /// Starts a census, and returns its round.
  std::uint32_t ask_everyone();
  const census& last_census() const noexcept { return census_; }

  void announce(const failure& diagnosis);
  void say_goodbye();
  /// After the goodbye: whether every neighbour has compared its calls with ours and hung up.
  bool is_alone() const noexcept { return neighbours_.empty(); }
  void forget_neighbours() noexcept { neighbours_.clear(); }

 private:
  struct neighbour {
    message_channel<control_message> channel;
    bool has_spoken;
    bool awaiting_acknowledgement = false;
    bool has_news = false;
    std::map<std::uint64_t, claim> untold_claims;
    std::set<int> untold_answers;
    std::optional<goodbye> farewell;
  };

  bool read_from(int peer, neighbour& from, time_point now);
  void hear(neighbour& from, const gossip& heard);
  void spread(const claim& news);
  void spread(const census_answer& news, bool is_hearsay = false);
  void tell(neighbour& to) const;
  void tell_all();
  void check_departures();
  void note_absence(int peer, time_point now);

  int rank_;
  int size_;
  link_table& links_;
  const verdicts& verdicts_;
  ledger ledger_;
  census census_;
  std::map<int, neighbour> neighbours_;
  /// Ranks that left, or that could not be reached in their stead.
  std::set<int> absent_;
  /// Of the ranks known to have left, the one that called least.
  std::optional<census_answer> first_to_leave_;
  time_point bridge_at_ = never;
  bool said_goodbye_ = false;
};

}  // namespace rondo::detail
