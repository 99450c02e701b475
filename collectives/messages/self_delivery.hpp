#pragma once

#include "collectives/messages/transfer_state.hpp"

namespace rondo::detail {

/// The sends of a rank to itself. They follow the same rules as any other, but need no link.
class self_delivery {
 public:
  explicit self_delivery(transfer_state& shared)
      : shared_(shared), credit_(shared.settings, backlog_, 0), by_number_(&shared.channels.memory()) {}

  void add(operation& send);
  /// `receive` has matched `message`.
  void begin(operation& receive, const held_message& message);
  void give_up(operation& send, failure why);

  /// The sends that wait for their receives.
  operation_list& offered() noexcept { return offered_; }
  void clear() noexcept { by_number_.clear(); }

 private:
  transfer_state& shared_;
  /// Its own, so that what peers have sent cannot make a rank wait for itself.
  backlog backlog_;
  credit_account credit_;
  operation_list offered_;
  std::pmr::map<std::uint64_t, operation*> by_number_;
  std::uint64_t sends_ = 0;
};

}  // namespace rondo::detail
