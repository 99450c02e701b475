#include "net/ib/ring_allocator.hpp"

namespace rondo::detail {

std::shared_ptr<const pinned_ring> ring_allocator::allocate(ring_layout layout, std::span<const rail> rails,
                                                            pinned_block::access allowed) try {
  if (!layout.is_minimal() && bytes_ + layout.size() > budget) return nullptr;
  auto made = std::make_unique<pinned_ring>(pinned_ring{layout, pinned_block(layout.size(), rails, allowed)});
  bytes_ += layout.size();
  return {made.release(), [self = shared_from_this()](const pinned_ring* spent) {
            self->bytes_ -= spent->layout.size();
            delete spent;
          }};
} catch (const error& trouble) {
  if (!layout.is_minimal()) return nullptr;
  if (trouble.code() == errc::limit_reached) {
    const std::lock_guard lock(mutex_);
    shortage_ = trouble.failure();
  }
  // With this code, the link is mended over another transport.
  throw error(errc::rdma_failed, trouble.what());
}

std::optional<failure> ring_allocator::shortage() const {
  const std::lock_guard lock(mutex_);
  return shortage_;
}

}  // namespace rondo::detail
