#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace rondo::detail {

enum class space : std::uint8_t { input, output, scratch, peer };

/// Where a step reads or writes: an offset in elements, or another rank.
struct location {
  space where;
  std::uint64_t at;

  bool is_peer() const noexcept { return where == space::peer; }
  int rank() const noexcept { return static_cast<int>(at); }
  friend bool operator==(const location&, const location&) = default;
};

struct operand {
  location from;
  /// How many ranks' inputs it stands for.
  std::uint32_t weight = 1;
};

/// One operand is a send, a receive or a copy. Several are reduced from left to right, into memory.
struct step {
  location to;
  std::vector<operand> operands;
  /// The elements it handles in a round, at most.
  std::uint64_t length = 0;
  /// Nothing lies further than this many elements beyond where it starts in its first round.
  std::uint64_t extent = 0;
  /// For a send: the peer may read the bytes where they lie, so they stay in use until its own step has run.
  bool lend = false;
  /// It runs this many rounds late, so that what it waits for has had time to cross the network while the steps
  /// behind it in its queue went on.
  std::uint32_t delay = 0;
};

/// One rank's part in a collective: `steps`, run `rounds` times. Each round moves on by `stride` elements in the
/// user's buffers and has scratch memory of its own, so rounds are independent, and the plan's size and its scratch are
/// bounded whatever the buffers' size.
///
/// Two ranks list the messages between them in the same order, with the same delays. Otherwise the order of steps
/// matters only where they touch the same memory. No step has a shorter delay than the one before it.
struct plan {
  std::vector<step> steps;
  /// As many as cover the buffers, and the longest delay.
  std::uint64_t rounds = 1;
  std::uint64_t stride = 1;
  /// How many rounds may be under way at once.
  std::uint64_t window = 1;
  /// The elements of one round's scratch memory, and how many rounds hold some at once.
  std::uint64_t scratch = 0;
  std::uint64_t scratch_rounds = 1;

  /// A step's first round sends even an empty message, since each carries the signature that ranks compare.
  bool skips(const step& action, std::uint64_t round) const noexcept {
    return round != action.delay && (round < action.delay || action.extent <= (round - action.delay) * stride);
  }

  // These two are for a round that the step does not skip.

  std::uint64_t length_in(const step& action, std::uint64_t round) const noexcept {
    return std::min(action.length, action.extent - ((round - action.delay) * stride));
  }

  std::uint64_t offset_in(const step& action, location memory, std::uint64_t round) const noexcept {
    round -= action.delay;
    return memory.at + (memory.where == space::scratch ? round % scratch_rounds * scratch : round * stride);
  }
};

/// For people: `output[2] = rank 3 + input[2]`.
std::string describe(const step& action);

}  // namespace rondo::detail
