#pragma once

#include "collectives/messages/transfer_state.hpp"

namespace rondo::detail {

/// Fits `receive` to the message that it has matched, which `source` sent. Returns why it must refuse that instead.
/// Throws `disagreement` if an `async_recv` does not fit.
std::optional<failure> fit_receive(operation& receive, int source, const message_header& head, transfer_state& shared);

/// Takes what one peer sends, and gives it to the receives that match it.
class message_receiver {
 public:
  message_receiver(channel& from, transfer_state& shared)
      : from_(from), shared_(shared), transfers_(&shared.channels.memory()) {}

  /// For `channel::read`.
  bool take(const message_header& head, std::size_t size);
  /// Gives `message` to the receive that waits for it, or holds it.
  void deliver(held_message message);
  /// `receive` has matched `message`.
  void begin(operation& receive, const held_message& message);
  /// For a receive that is being filled. The rest of its data is discarded.
  void give_up(operation& receive, failure why);
  /// Gives up the receives whose messages have expired on their way, as from a frozen peer. Returns when the next will.
  time_point fail_expired();
  /// For when both ranks are closing, so that no more offers or receives will come.
  void refuse_unmatched();

  /// Whether the peer has more to send for a receive, even for one that has given up.
  bool has_transfers() const noexcept { return !transfers_.empty(); }
  operation_list& filling() noexcept { return filling_; }

 private:
  bool take_eager(const message_header& head, std::size_t size);
  bool take_data(const message_header& head, std::size_t size);
  void on_withdrawal(const message_header& head);
  void refuse(std::uint64_t offer, error_code why);
  failure incomplete(const operation& receive, bool was_late) const;
  std::byte* sink();

  channel& from_;
  transfer_state& shared_;
  operation_list filling_;
  time_point next_expiry_ = never;
  bool has_refused_unmatched_ = false;
  /// The offers that were accepted, by their numbers. The receive is null once it has given up.
  std::pmr::map<std::uint64_t, operation*> transfers_;
  /// The receive into whose buffer the link has put part of a message.
  const operation* half_filled_ = nullptr;
  /// An eager message, and how much of it has come.
  std::optional<held_message> arriving_;
  std::size_t arrived_ = 0;
};

}  // namespace rondo::detail
