#pragma once

#include "net/ib/ring_allocator.hpp"

namespace rondo::detail {

/// The receiving half of an RDMA link: its slots, the ring that the peer writes to, and the credit that it owes.
class ib_receiver {
 public:
  struct message {
    envelope head{};
    const std::byte* payload = nullptr;
  };

  /// Posts the receives. Only the first rail has slots.
  ib_receiver(std::span<const rail> rails, const ib_shape& shape, std::shared_ptr<ring_allocator> rings);

  /// For the completion of a receive that brings a message.
  void take_message(std::size_t rail_index, const ibv_wc& completion, immediate header);
  /// For any other. Copies what it brings to `contents`.
  void take_notice(std::size_t rail_index, const ibv_wc& completion, std::span<std::byte> contents);
  ring_grant grant_ring(ring_layout wanted);

  /// The next in order, or null.
  const message* front() const noexcept { return consumed_ < received_ ? &arrival_of(consumed_).content : nullptr; }
  void pop();
  /// From now on no receive is posted.
  void stop() noexcept { is_stopped_ = true; }

  /// How many messages have arrived, up to the first that is missing.
  std::uint64_t received() const noexcept { return received_; }
  std::uint64_t consumed() const noexcept { return consumed_; }
  /// What is held back until then leaves the peer room for any message.
  bool is_credit_due() const noexcept { return 2 * (consumed_ - reported_) >= shape_.depth || is_ring_credit_due_; }
  /// For immediate data that is about to be sent.
  std::uint32_t report_credit() noexcept;

 private:
  struct arrival {
    /// Empty until it has arrived.
    std::optional<immediate> header;
    std::uint32_t slot = 0;
    std::uint32_t bytes_in_slot = 0;
    message content;
    /// Null for a message in a slot. A ring that has been replaced lasts until its messages are consumed.
    std::shared_ptr<const pinned_ring> ring;
    std::size_t ring_space = 0;
  };

  const arrival& arrival_of(std::uint64_t number) const noexcept { return arrivals_[number % arrivals_.size()]; }
  arrival& arrival_of(std::uint64_t number) noexcept { return arrivals_[number % arrivals_.size()]; }
  void locate(arrival& next);
  void post_receive(std::size_t rail_index, std::uint32_t slot);

  std::span<const rail> rails_;
  ib_shape shape_;
  std::shared_ptr<ring_allocator> rings_;
  pinned_block slots_;
  /// All that have been granted. Those before the one in use are null.
  std::vector<std::shared_ptr<const pinned_ring>> granted_;
  std::size_t ring_in_use_ = 0;
  std::size_t ring_offset_ = 0;

  std::vector<arrival> arrivals_;
  std::uint64_t received_ = 0;
  std::uint64_t consumed_ = 0;
  std::uint64_t reported_ = 0;
  std::size_t unreported_ring_space_ = 0;
  bool is_ring_credit_due_ = false;
  bool is_stopped_ = false;
};

}  // namespace rondo::detail
