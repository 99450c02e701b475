#pragma once

#include <rondo/reduction.hpp>

#include "collectives/plan/collective.hpp"
#include "net/link/link.hpp"

#include <bit>
#include <optional>

namespace rondo::detail {

enum class call_form : std::uint8_t {
  plain,
  /// An all-reduce of one byte.
  barrier,
  /// The count is a digest of all blocks' counts; in an all-to-all it is that of the two ranks' own block.
  uneven,
  /// Several all-reduces of a group in one. The tag is a digest of their counts and tags.
  fused,
  /// The all-gather with which a split begins.
  split,
};

/// All that ranks must agree on in one collective. Every message carries it. It need not name the communicator,
/// since a link serves only one.
struct signature {
  std::uint64_t count = 0;
  std::uint64_t tag = 0;
  /// The low bits of the operation's number.
  std::uint32_t number = 0;
  std::uint32_t element_size = 0;
  std::uint16_t root = 0;
  call_form form = call_form::plain;
  /// Only in a label: any of the marks below.
  std::uint8_t marks = 0;
  collective kind = collective::all_reduce;
  dtype type = dtype::uint8;
  reduction_kind reduction = reduction_kind::sum;
  rondo::algorithm algorithm = algorithm::automatic;

  /// The sender has more to send on this link for an earlier collective.
  static constexpr std::uint8_t overtakes = 1;
  /// The sender has device memory in this collective, as have all ranks that it has heard from, directly or not.
  static constexpr std::uint8_t on_devices = 2;

  label to_label() const noexcept { return std::bit_cast<label>(*this); }
  /// The sender's call, without marks.
  static signature of(const label& head) noexcept {
    auto call = std::bit_cast<signature>(head);
    call.marks = 0;
    return call;
  }
  static bool is_marked(const label& head, std::uint8_t mark) noexcept {
    return (std::bit_cast<signature>(head).marks & mark) != 0;
  }
  friend bool operator==(const signature&, const signature&) = default;
};

/// What `rank` called as its operation `number`.
struct claim {
  std::uint64_t number = 0;
  signature call;
  std::int64_t rank = 0;
};

/// Folds `value` into a running digest. It guards against accidents, not against attackers.
constexpr std::uint64_t digest(std::uint64_t so_far, std::uint64_t value) noexcept {
  const std::uint64_t mixed = (so_far ^ value) * 0x9e37'79b9'7f4a'7c15U;
  return (mixed ^ (mixed >> 29U)) + 1;
}

/// For people: `all_reduce #7 (1024 x float32, sum, ring)`, or `all_reduce with key 7 (…)`.
std::string describe(const signature& call, std::optional<std::uint64_t> key = {});

}  // namespace rondo::detail
