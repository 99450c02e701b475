#pragma once

#include <rondo/detail/request.hpp>

#include "collectives/engine/straight_run.hpp"

#include <algorithm>

namespace rondo::detail {

/// The small collectives that have been called lately, by all that the checks and the plan depend on. A call that is
/// found here would pass the same checks and get the same plan, wherever its buffers are.
class call_cache {
 public:
  struct key {
    std::uint64_t input_count = 0;
    std::uint64_t output_count = 0;
    /// How far the output begins after the input, if the two overlap.
    std::uintptr_t lead = 0;
    std::uint64_t element_sizes = 0;
    /// The verb, the root, the types, the reduction, and which buffers are null. Never 0.
    std::uint64_t rest = 0;

    friend bool operator==(const key&, const key&) = default;
  };

  /// Whether its `key_of` says all there is to say about it.
  static bool is_cacheable(const request& what) noexcept {
    return (what.verb <= verb::exclusive_scan || what.verb == verb::barrier) && !what.input.stream() &&
           !what.output.stream() && what.op.kind() != reduction_kind::user_defined && !what.options.key &&
           !what.options.fail_alone;
  }

  static key key_of(const request& what) noexcept {
    const address_range input = address_range::of(what.input);
    const address_range output = address_range::of(what.output);
    const auto byte = [](auto value, unsigned position) { return static_cast<std::uint64_t>(value) << (8 * position); };
    const std::uint64_t rest = static_cast<std::uint32_t>(what.rank) | byte(what.input.type(), 4) |
                               byte(what.output.type(), 5) | byte(what.op.kind(), 6) | byte(what.verb, 7) |
                               byte(0x80U | (input.begin == 0 ? 0x40U : 0U) | (output.begin == 0 ? 0x20U : 0U), 7);
    return {what.input.count(), what.output.count(), input.overlaps(output) ? output.begin - input.begin : apart,
            (what.input.element_size() << 32U) | what.output.element_size(), rest};
  }

  const straight_run* find(const key& wanted) const noexcept {
    for (const entry& slot : sets_[index_of(wanted)]) {
      if (slot.what == wanted) return slot.prepared.get();
    }
    return nullptr;
  }

  /// Takes the place of the oldest call with the same hash.
  void remember(const key& what, const straight_run& prepared) {
    auto& set = sets_[index_of(what)];
    std::ranges::rotate(set, set.end() - 1);
    entry& slot = set.front();
    if (!slot.prepared) slot.prepared = std::make_unique<straight_run>();
    *slot.prepared = prepared;
    slot.what = what;
  }

 private:
  static constexpr std::uintptr_t apart = std::uintptr_t{1} << 63U;
  static constexpr unsigned index_bits = 4;
  /// With fewer, calls that take turns in a loop would often push each other out.
  static constexpr std::size_t ways = 4;

  struct entry {
    key what;
    std::unique_ptr<straight_run> prepared;
  };

  static std::size_t index_of(const key& what) noexcept {
    return ((what.input_count + (what.output_count << 20U)) ^ what.lead ^ what.rest) * 0x9e37'79b9'7f4a'7c15U >>
           (64 - index_bits);
  }

  std::array<std::array<entry, ways>, std::size_t{1} << index_bits> sets_;
};

}  // namespace rondo::detail
