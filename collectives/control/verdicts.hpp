#pragma once

#include "collectives/control/census.hpp"
#include "collectives/engine/operation.hpp"

namespace rondo::detail {

/// Words each kind of failure, and names the ranks and hosts behind it.
class verdicts {
 public:
  verdicts(int rank, std::vector<std::string> hosts) : rank_(rank), hosts_(std::move(hosts)) {}

  /// `rank 2 (host-b)`.
  std::string name(int rank) const;

  /// A control link ended without a goodbye, or could not be mended.
  failure vanished(int peer, const failure& cause) const;
  /// A data link failed, and no rank has said why.
  failure link_lost(const link_fault& fault, bool peer_answers) const;
  failure left_early(int peer, std::uint64_t calls) const;
  failure mismatch(const disagreement& found) const;
  /// This rank's own doing: its name, then `action`.
  failure own(error_code code, std::string_view action, std::optional<std::uint64_t> number = {}) const;

  /// `op` fails alone, since it needs `peer`.
  failure closed_on(const operation& op, int peer) const;
  /// The same, since the counterpart of `op` has failed there.
  failure given_up_by(const operation& op, int peer) const;

  /// The ranks that hold up an operation, by what they have answered.
  struct absentees {
    std::vector<int> not_called;
    std::vector<int> silent;
    std::vector<int> gave_up;
    /// Awaited, but not asked in time to tell why.
    std::vector<int> not_asked;
  };
  /// Says that what `held_up` found has made a call miss its deadline.
  static failure past_deadline(failure diagnosis);
  /// The deadline of `op` has passed. If nobody seems to hold it up, it is `awaited_peer`.
  failure overdue(const operation& op, time_point now, const absentees& found, int awaited_peer) const;
  /// The same for a send or a receive that fails alone, about which no rank is asked.
  failure message_overdue(const operation& op, time_point now) const;

  /// Who holds up `op`, by the answers to the census `round`. If nobody seems to, it is `awaited_peer`.
  failure held_up(const operation& op, clock::duration waited, const census& answers, std::uint32_t round,
                  int awaited_peer) const;

 private:
  failure held_up(const operation& op, clock::duration waited, const absentees& found, int awaited_peer) const;
  failure blame(error_code code, std::string message, const std::vector<int>& ranks,
                std::optional<std::uint64_t> number = {}) const;
  std::string names(const std::vector<int>& ranks) const;

  int rank_;
  std::vector<std::string> hosts_;
};

std::string describe(const operation& op);

}  // namespace rondo::detail
