#pragma once

#include "net/ib/pinned_block.hpp"

namespace rondo::detail {

struct pinned_ring {
  ring_layout layout;
  pinned_block memory;
};

/// Pins the rings of one communicator's links, and limits those that they could do without. Any thread may use it.
class ring_allocator : public std::enable_shared_from_this<ring_allocator> {
 public:
  static constexpr std::size_t budget = std::size_t{256} << 20U;

  /// Null if the ring is not needed, and is beyond the budget or cannot be pinned. Throws `rdma_failed` if a needed one
  /// cannot.
  std::shared_ptr<const pinned_ring> allocate(ring_layout layout, std::span<const rail> rails,
                                              pinned_block::access allowed);

  /// Why a needed ring could not be pinned, if that has happened. Any new link would break in the same way.
  std::optional<failure> shortage() const;

 private:
  std::atomic<std::size_t> bytes_ = 0;
  mutable std::mutex mutex_;
  std::optional<failure> shortage_;
};

}  // namespace rondo::detail
