#pragma once

#include "collectives/cuda/growing_block.hpp"
#include "net/link/link.hpp"

namespace rondo::detail {

/// How many messages may be on their way between the device and one direction of one link.
inline constexpr std::size_t slot_count = 8;

constexpr std::size_t slot_offset(std::uint64_t message, std::size_t slot_size) noexcept {
  return message % slot_count * slot_size;
}

/// Slots in pinned memory, which both the links and the device's kernels can read. They grow with the payloads.
class pinned_slots {
 public:
  pinned_slots(private_stream& stream, memory_pool& pool) noexcept : memory_(stream, pool, memory_pool::kind::pinned) {}

  /// The slot of the `message`th message, or null until there is one for `bytes`.
  std::byte* at(std::uint64_t message, std::size_t bytes) {
    std::byte* const start = memory_.at_least(slot_count * std::max(bytes, max_message_size));
    return start == nullptr ? nullptr : start + slot_offset(message, memory_.size() / slot_count);
  }

 private:
  growing_block memory_;
};

}  // namespace rondo::detail
