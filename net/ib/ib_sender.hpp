#pragma once

#include "net/ib/ib_receiver.hpp"
#include "runtime/verbs/memory_registry.hpp"

namespace rondo::detail {

/// The sending half of an RDMA link. All that it sends also returns the credit that `receiver` owes.
class ib_sender {
 public:
  struct setup {
    ib_shape shape;
    std::shared_ptr<ring_allocator> rings;
    std::shared_ptr<const memory_registry> registered;
    logger log;
  };

  ib_sender(std::span<rail> rails, ib_receiver& receiver, setup given);

  bool try_send(const envelope& head, std::span<const std::byte> payload);
  /// For a message that was refused: asks the peer for a larger ring, if that would help.
  void ask_for_room(std::size_t payload);
  void take_grant(const ring_grant& granted);
  void add_credit(std::uint32_t credit);

  /// These two need `has_room_for_notice`.
  void send_grant(const ring_grant& granted);
  void send_credit();
  bool has_room_for_notice() const noexcept { return rails_[0].free_requests() > 0; }

  /// Completes the messages that the rails have had acknowledged, and in any case the first `known`.
  void complete_sends(std::uint64_t known = 0) noexcept;
  std::uint64_t sent() const noexcept { return sent_; }
  std::uint64_t completed() const noexcept { return completed_; }

 private:
  /// A message that the peer has yet to acknowledge or to consume.
  struct sent_message {
    std::size_t rail_index = 0;
    std::uint64_t last_request = 0;
    /// What it takes of the peer's present ring.
    std::size_t ring_space = 0;
    /// What the adapter may still read.
    std::shared_ptr<const pinned_ring> mirror;
    std::shared_ptr<registered_range> source;
  };
  /// A ring of the peer's, and its mirror here, from which copies are sent.
  struct remote_ring {
    std::shared_ptr<const pinned_ring> mirror;
    ring_grant grant;
    /// As `immediate::ring`.
    std::uint32_t number = 0;
  };

  bool try_send_to_slot(const envelope& head, std::span<const std::byte> payload);
  bool try_write_to_ring(const envelope& head, std::span<const std::byte> payload);
  bool ring_fits(std::size_t payload) const noexcept;
  bool has_ring_space_for(std::size_t payload) const noexcept;
  void send_notice(immediate::purpose kind, std::span<const std::byte> contents, std::size_t slot);
  immediate announcement(immediate::purpose kind) noexcept;
  void free_records() noexcept;
  sent_message& record_of(std::uint64_t number) noexcept { return records_[number % records_.size()]; }

  std::span<rail> rails_;
  ib_receiver& receiver_;
  setup setup_;
  pinned_block slots_;

  std::vector<sent_message> records_;
  std::uint64_t sent_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t credited_ = 0;
  std::uint64_t freed_ = 0;

  remote_ring ring_;
  /// Set from a request until its answer.
  std::shared_ptr<const pinned_ring> requested_mirror_;
  std::uint32_t rings_granted_ = 0;
  bool may_deepen_ring_ = true;
  std::size_t ring_offset_ = 0;
  std::size_t ring_space_used_ = 0;
  std::size_t next_rail_ = 0;
};

}  // namespace rondo::detail
