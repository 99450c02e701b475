#include "runtime/cuda/memory_pool.hpp"

namespace rondo::detail {

cudaError_t memory_pool::take(block& taken, kind where, std::size_t bytes) {
  void* address = nullptr;
  std::unique_lock lock(mutex_);
  if (const auto found = idle_.extract({where, bytes})) {
    address = found.mapped();
  } else {
    lock.unlock();
    const cudaError_t status =
        where == kind::device ? cudaMalloc(&address, bytes) : cudaHostAlloc(&address, bytes, cudaHostAllocMapped);
    if (status != cudaSuccess) return status;
    lock.lock();
  }
  ++in_use_;
  lock.unlock();
  taken = block(static_cast<std::byte*>(address), {this, {where, bytes}});
  return cudaSuccess;
}

void memory_pool::discard(block spoilt) noexcept {
  const give_back origin = spoilt.get_deleter();
  if (spoilt) origin.pool->put(origin.held, spoilt.release(), false);
}

void memory_pool::close() noexcept {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  free_what_is_due(std::move(lock));
}

void memory_pool::put(shape held, std::byte* address, bool is_reusable) noexcept {
  std::unique_lock lock(mutex_);
  --in_use_;
  (is_reusable ? idle_ : discarded_).emplace(held, address);
  free_what_is_due(std::move(lock));
}

// After a fault these calls fail too, and there is nothing left to do about it.
void memory_pool::free_what_is_due(std::unique_lock<std::mutex> held) noexcept {
  shelf due;
  if (is_closed_) due.merge(idle_);
  if (is_closed_ || in_use_ == 0) due.merge(discarded_);
  held.unlock();
  for (const auto& [each, address] : due) each.first == kind::device ? cudaFree(address) : cudaFreeHost(address);
}

}  // namespace rondo::detail
