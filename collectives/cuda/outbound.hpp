#pragma once

#include "collectives/cuda/slot_exchange.hpp"
#include "collectives/engine/accelerator.hpp"

namespace rondo::detail {

constexpr label label_filled_with(std::uint8_t value) {
  label filled{};
  filled.fill(std::byte{value});
  return filled;
}

// A notice is a message whose payload is another one's envelope. No signature looks like these labels.

/// The payload is in the receiver's next slot.
inline constexpr label slot_notice = label_filled_with(0xff);
/// The payload follows, in as many messages as it takes.
inline constexpr label fragments_notice = label_filled_with(0xfe);

/// Smaller payloads are always staged, and so never wait for a credit.
inline constexpr std::size_t smallest_slot_payload = 8193;

/// The sending side of a link for device memory. Each message is a chain: copy out, and once that is ready, send.
class outbound {
 public:
  outbound(link& wire, std::size_t longest_message, slot_exchange& peer, link_environment& shared) noexcept
      : wire_(wire),
        longest_message_(longest_message),
        peer_(peer),
        shared_(shared),
        pinned_(shared.copies_out, shared.device.memory) {}

  // As those of `link`.
  bool try_send(const label& head, std::span<const std::byte> payload, lending mode, memory kind);
  std::size_t unfinished_sends();

 private:
  struct message {
    envelope head;
    /// What must be sent first, if anything.
    const label* notice = nullptr;
    /// What the wire has yet to take of the payload.
    std::span<const std::byte> rest;
    stream_future copied;
    bool has_pinned_slot = false;
    /// How many messages the wire had taken once it had all of this one.
    std::uint64_t ends_at = 0;
  };

  bool hand_over(message& next);
  bool put_on_wire(const label& head, std::span<const std::byte> payload, lending mode = lending::forbidden);

  link& wire_;
  std::size_t longest_message_;
  slot_exchange& peer_;
  link_environment& shared_;
  pinned_slots pinned_;
  /// Those that are not complete. The wire has the first `handed_over_`.
  std::deque<message> messages_;
  std::size_t handed_over_ = 0;
  std::uint64_t wire_messages_ = 0;
  std::uint64_t slots_filled_ = 0;
  std::uint64_t slots_emptied_ = 0;
};

}  // namespace rondo::detail
