#pragma once

#include "net/ib/rail_choice.hpp"
#include "net/link/link.hpp"

#include <limits>

// What the two ends of an RDMA link agree on.

namespace rondo::detail {

/// The immediate data of a work request. It alone says what has arrived: Intel's irdma provider, in rdma-core 37 to 51,
/// gives a write with immediate data the wrong opcode.
struct immediate {
  enum class purpose : std::uint8_t {
    message_in_slot,
    message_in_ring,
    credit,
    /// The slot holds a `ring_layout`, or a `ring_grant`.
    ring_request,
    ring_grant,
  };

  static constexpr std::uint32_t numbers = 1U << 10U;
  static constexpr std::uint32_t credits = 1U << 16U;
  /// Enough for a link's whole life: its rings only grow, through four lengths of message with two depths each.
  static constexpr std::uint32_t rings = 8;

  purpose kind;
  /// The message's position in the link, modulo `numbers`. Messages on different rails overtake each other.
  std::uint32_t number = 0;
  /// How many messages its sender has consumed, modulo `credits`.
  std::uint32_t credit = 0;
  /// How many rings were granted before the one that holds the message.
  std::uint32_t ring = 0;

  std::uint32_t pack() const noexcept {
    const std::uint32_t high = (static_cast<std::uint32_t>(kind) * rings) + ring;
    return (((high * numbers) + (number % numbers)) * credits) + (credit % credits);
  }
  static immediate unpack(std::uint32_t bits) noexcept {
    const std::uint32_t high = bits / credits / numbers;
    return {static_cast<purpose>(high / rings), bits / credits % numbers, bits % credits, high % rings};
  }
};

/// The memory to which large messages are written, one after another.
struct ring_layout {
  std::uint32_t longest_message = 0;
  /// How many of the longest fit.
  std::uint32_t messages = 0;

  static constexpr std::uint32_t fewest_messages = 4;
  /// A payload starts this far behind its envelope.
  static constexpr std::size_t envelope_space = 64;

  static constexpr std::size_t footprint(std::size_t payload) noexcept {
    return envelope_space + ((payload + envelope_space - 1) / envelope_space * envelope_space);
  }
  std::size_t size() const noexcept { return messages * footprint(longest_message); }
  /// The link needs a ring that takes its messages, but can do without a deeper one.
  bool is_minimal() const noexcept { return messages == fewest_messages; }

  /// What a message at `offset` takes. A lap ends where the longest message would no longer fit, so both ends know the
  /// offset of a message before its size.
  std::size_t space_for(std::size_t offset, std::size_t payload) const noexcept {
    const std::size_t left = size() - offset - footprint(payload);
    return footprint(payload) + (left < footprint(longest_message) ? left : 0);
  }
};

struct ring_grant {
  /// 0 if the request is refused.
  std::uint64_t address = 0;
  /// For each rail.
  std::array<std::uint32_t, most_rails> keys{};
};

/// The sizes of a link. Both ends have the same `largest_message`, `depth` and `in_flight`.
struct ib_shape {
  std::uint32_t largest_message = max_message_size;
  /// How many messages may be on their way, each way.
  std::uint32_t depth = 16;
  /// The bytes that keep the path busy. A ring grows to this size if it holds its sender back.
  std::uint64_t in_flight = 0;
  std::uint32_t longest_write = std::numeric_limits<std::uint32_t>::max();
  /// With more, a work request on a ConnectX would outgrow 256 bytes.
  std::uint32_t inline_bytes = 220;
  /// Credits see to it that a receive is always posted. With 0, a link fails if one is not.
  std::uint8_t retries_if_unready = 7;

  /// A small message is its envelope and its payload in one slot.
  static constexpr std::size_t slot = 1024;
  /// With this depth, the slots of a link still take less than 128 KiB.
  static constexpr std::uint32_t greatest_depth = 96;
  /// Returns of credit, and a request and a grant of a ring, that may be on their way beside the messages. A return
  /// frees half the depth or a quarter of a ring, so there are at most two for the depth and four each for two rings.
  static constexpr std::uint32_t spare_requests = 12;

  static constexpr bool fits_slot(std::size_t payload) noexcept { return sizeof(envelope) + payload <= slot; }
  std::uint32_t receives() const noexcept { return depth + spare_requests; }
  /// The most that one message takes: its envelope, the pieces of its payload, and its immediate data.
  std::uint32_t requests_for_a_message() const noexcept {
    return 3 + ((ring_layout::footprint(largest_message) - 1) / longest_write);
  }
  std::uint32_t sends() const noexcept { return (2 * depth) + requests_for_a_message() + receives(); }
};

}  // namespace rondo::detail
