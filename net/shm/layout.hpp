#pragma once

#include "net/link/link.hpp"

#include <atomic>

namespace rondo::detail::shm {

// Two lines, since processors fetch them in pairs.
inline constexpr std::size_t private_line = 128;

/// One message. A small payload shares the cache line of the flag that announces it.
struct alignas(64) cell {
  struct location {
    /// 0 for the link's own blocks.
    std::uint64_t segment;
    std::uint64_t offset;
    /// As in `block_exchange::extent`.
    std::uint64_t ends_block;
  };

  /// The message's number, counted from 1. It is written last.
  std::atomic<std::uint32_t> sequence;
  envelope head;
  /// The payload if it fits, else its `location`.
  std::array<std::byte, 24> body;
};
static_assert(sizeof(cell) == 64 && std::atomic<std::uint32_t>::is_always_lock_free);

inline constexpr std::uint32_t wants_message = 1;
inline constexpr std::uint32_t wants_room = 2;

/// One direction of a link. The memory file holds both, then the blocks for their payloads.
struct alignas(4096) channel {
  static constexpr std::uint32_t cell_count = 128;

  /// Successive messages take cells in an order that a processor's prefetcher cannot follow. Otherwise the receiver's
  /// would run ahead, and take lines that the sender is about to write.
  cell& cell_for(std::uint32_t message) noexcept {
    const std::uint32_t turn = message % cell_count;
    return cells[turn * (turn + 1) / 2 % cell_count];
  }

  std::array<cell, cell_count> cells;
  /// How many messages the receiver has finished with. It may lag by a few, but not once a loan ends or a block is
  /// handed over.
  alignas(private_line) std::atomic<std::uint32_t> consumed;
  /// The blocks that the receiver has handed over: see `block_exchange`. It changes before `consumed` does.
  alignas(private_line) std::atomic<std::uint32_t> handed_over;
  /// What the sender has gone to sleep for. Whoever provides it clears this and rings.
  alignas(private_line) std::atomic<std::uint32_t> sleeping_for;
  /// The sender is gone, and has taken back all that it lent: this is the generation that readers check.
  alignas(private_line) std::atomic<std::uint32_t> closed;
};

}  // namespace rondo::detail::shm
