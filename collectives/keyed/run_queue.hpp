#pragma once

#include "collectives/engine/signature.hpp"

#include <map>
#include <memory_resource>
#include <optional>

namespace rondo::detail {

/// Chooses which of the large keyed collectives run, since each that does holds scratch memory and a window.
///
/// A few run in the order in which they came. That order differs between ranks, which could then wait for each other,
/// so the key with the least hash runs too. All ranks agree on which that is.
class run_queue {
 public:
  run_queue(std::size_t most, std::pmr::memory_resource& memory) : most_(most), by_hash_(&memory), waiting_(&memory) {}

  void add(std::uint64_t key) {
    waiting_.emplace(++added_, key);
    by_hash_.emplace(id_of(key), added_);
  }

  /// Does nothing for a key that was not added.
  void remove(std::uint64_t key) noexcept {
    if (const auto found = by_hash_.extract(id_of(key))) waiting_.erase(found.mapped());
  }

  /// A key that may now run, which it no longer counts as waiting.
  std::optional<std::uint64_t> take_next() noexcept {
    if (waiting_.empty()) return std::nullopt;
    const bool has_room = by_hash_.size() - waiting_.size() < most_;
    const auto next = waiting_.extract(has_room ? waiting_.begin()->first : by_hash_.begin()->second);
    return next ? std::optional(next.mapped()) : std::nullopt;
  }

 private:
  static std::pair<std::uint64_t, std::uint64_t> id_of(std::uint64_t key) noexcept { return {digest(0, key), key}; }

  std::size_t most_;
  std::uint64_t added_ = 0;
  /// Those that wait or run, and when each was added.
  std::pmr::map<std::pair<std::uint64_t, std::uint64_t>, std::uint64_t> by_hash_;
  std::pmr::map<std::uint64_t, std::uint64_t> waiting_;
};

}  // namespace rondo::detail
