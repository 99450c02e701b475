#pragma once

#include "net/ib/rail.hpp"
#include "runtime/os/mapping.hpp"

namespace rondo::detail {

/// Zeroed memory that the adapters of some rails can reach.
class pinned_block {
 public:
  using access = verbs::memory_region::access;

  pinned_block(std::size_t size, std::span<const rail> rails, access allowed) : memory_(mapping::prefaulted(size)) {
    for (const rail& each : rails) regions_.emplace_back(each.queues().adapter(), bytes(), allowed);
  }

  std::span<std::byte> bytes() const noexcept { return {memory_.data(), memory_.size()}; }
  std::span<std::byte> slot(std::size_t index) const noexcept {
    return bytes().subspan(index * ib_shape::slot, ib_shape::slot);
  }
  const verbs::memory_region& region(std::size_t rail_index = 0) const noexcept { return regions_[rail_index]; }

  /// What a peer needs to write to it.
  ring_grant grant() const noexcept {
    ring_grant made{reinterpret_cast<std::uintptr_t>(memory_.data())};
    for (std::size_t index = 0; index < regions_.size(); ++index) made.keys[index] = regions_[index].remote_key();
    return made;
  }

 private:
  mapping memory_;
  std::vector<verbs::memory_region> regions_;
};

}  // namespace rondo::detail
