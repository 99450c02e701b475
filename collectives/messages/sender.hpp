#pragma once

#include "collectives/messages/transfer_state.hpp"

namespace rondo::detail {

/// The sends to one peer. A small one leaves at once if there is credit for it. Any other is offered first, and follows
/// once a receive has accepted it. One that may fail alone sends copies, so that it can let go of its buffer at any
/// time.
class message_sender {
 public:
  message_sender(channel& to, transfer_state& shared)
      : to_(to), shared_(shared), by_number_(&shared.channels.memory()) {}

  void add(operation& send);
  /// Sends one message, and flushes. True if anything happened.
  bool push();
  /// Pushes on what the channel has taken, and finishes the sends that are complete. True if anything happened.
  bool flush();
  /// For the peer's answer to an offer.
  void on_answer(const message_header& head);
  /// For a send that may fail alone.
  void give_up(operation& send, failure why);
  /// For a peer that has closed. A small send succeeds, as it would have a moment sooner. False if there was none.
  bool finish_small_sends();

  /// Whether the peer has heard of every send.
  bool has_announced_all() const noexcept { return unsent_.empty(); }
  /// Whether the peer may answer an offer, or discard what it has accepted.
  bool needs_answer() const noexcept { return !by_number_.empty(); }
  bool has_more_to_send() const noexcept { return !unsent_.empty() || to_.completed() != to_.sent(); }
  /// A send that is offered or streaming, or null.
  operation* find(std::uint64_t number) const noexcept;
  /// A send goes through these in order.
  std::array<operation_list*, 4> lists() noexcept { return {&unsent_, &offered_, &streaming_, &flushing_}; }

 private:
  bool is_small(const operation& send) const noexcept;
  bool announce(operation& send);
  bool send_eagerly(operation& send);
  bool stream(operation& send);
  bool transmit(operation& send, purpose kind, std::size_t bytes);
  void await_completion(operation& send);

  channel& to_;
  transfer_state& shared_;
  operation_list unsent_, offered_, streaming_, flushing_;
  /// Those that are offered or streaming.
  std::pmr::map<std::uint64_t, operation*> by_number_;
  std::uint64_t sends_ = 0;
};

}  // namespace rondo::detail
