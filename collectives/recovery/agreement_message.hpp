#pragma once

#include "net/bootstrap/member.hpp"

#include <compare>

namespace rondo::detail {

/// One attempt of one leader. Round 0 stands for none.
struct ballot {
  std::uint32_t round = 0;
  std::int32_t leader = 0;

  friend auto operator<=>(const ballot&, const ballot&) = default;
};

/// What follows a communicator: the value that its ranks agree on.
struct recovery_decision {
  /// The id of the new roster.
  std::uint64_t group = 0;
  std::uint64_t first_incomplete = 0;
  /// The old ranks that go on, in rising order.
  std::vector<std::int32_t> survivors;
  std::vector<member> newcomers;

  static void fields(auto& self, auto& wire) {
    wire(self.group, self.first_incomplete, self.survivors, self.newcomers);
  }
};

/// What one rank has said in an agreement. Others pass it on. A later version replaces all earlier ones.
struct vote {
  std::int32_t rank = 0;
  std::uint32_t version = 1;
  std::uint64_t first_incomplete = 0;
  /// The others gave up waiting for it before, and so may have gone on without it long ago.
  bool was_late = false;
  /// The processes that it would let in.
  std::vector<member> applicants;
  ballot promised;
  ballot accepted;

  static void fields(auto& self, auto& wire) {
    wire(self.rank, self.version, self.first_incomplete, self.was_late, self.applicants, self.promised, self.accepted);
  }
};

/// What has been said of a rank's host. It counts as silent while the count is odd, and the highest count stands.
struct silence_count {
  std::int32_t rank = 0;
  std::uint32_t count = 0;
};

/// What a rank knows in an agreement, and the only message. Knowledge only grows, so these may be repeated or
/// reordered.
struct agreement_message {
  std::int32_t rank = 0;
  /// How much longer it will wait for absent ranks.
  std::uint64_t patience_ms = 0;
  /// The ranks that are proven dead.
  std::vector<std::int32_t> dead;
  std::vector<silence_count> silences;
  ballot promised;
  /// The latest ballot in which any rank has accepted a value, and that value.
  ballot proposed;
  recovery_decision value;
  bool is_decided = false;
  /// Those that are new since the last message on this connection.
  std::vector<vote> votes;

  static void fields(auto& self, auto& wire) {
    wire(self.rank, self.patience_ms, self.dead, self.silences, self.promised, self.proposed, self.value,
         self.is_decided, self.votes);
  }
};

}  // namespace rondo::detail
