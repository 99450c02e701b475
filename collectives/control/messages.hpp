#pragma once

#include "collectives/engine/signature.hpp"
#include "net/wire/wire.hpp"

#include <variant>

namespace rondo::detail {

/// A rank's answer to a census.
struct census_answer {
  /// The `round` of a rank that has closed, for which its neighbours answer.
  static constexpr std::uint32_t departed = 0xffff'ffff;

  std::int32_t rank = 0;
  std::uint32_t round = 0;
  /// How many collectives it had called.
  std::uint64_t calls = 0;
};

/// The communicator has failed. Each rank passes this on once.
struct failure_notice {
  failure diagnosis;

  static void fields(auto& self, auto& wire) { wire(self.diagnosis); }
};

/// The sender has finished all its operations, and is closing.
struct goodbye {
  std::uint64_t calls = 0;
  /// Of all its signatures.
  std::uint64_t digest = 0;
  /// Its last calls, so that a different digest can be explained.
  std::vector<claim> recent;

  static void fields(auto& self, auto& wire) { wire(self.calls, self.digest, self.recent); }
};

/// What the receiver may not have heard yet. No more follows until it is acknowledged, so that what a busy rank leaves
/// unread stays small.
struct gossip {
  std::vector<claim> claims;
  std::vector<census_answer> answers;

  static void fields(auto& self, auto& wire) { wire(self.claims, self.answers); }
};

/// Also the first message on a bridge, which is a control link around ranks that have left.
struct acknowledgement {
  static void fields(auto& /*self*/, auto& /*wire*/) {}
};

/// The index travels in the label, so alternatives are only ever added at the end.
using control_message = std::variant<failure_notice, goodbye, gossip, acknowledgement>;

}  // namespace rondo::detail
