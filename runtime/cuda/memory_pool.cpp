#include "runtime/cuda/memory_pool.hpp"

namespace rondo::detail {

cudaError_t memory_pool::take(block& taken, kind where, std::size_t bytes) {
  void* address = nullptr;
  const auto allocate = [&] {
    return where == kind::device ? cudaMalloc(&address, bytes) : cudaHostAlloc(&address, bytes, cudaHostAllocMapped);
  };
  std::unique_lock lock(mutex_);
  if (const auto found = idle_.extract({where, bytes})) {
    address = found.mapped();
  } else {
    const bool has_unused = !idle_.empty() || !discarded_.empty();
    lock.unlock();
    cudaError_t status = allocate();
    if (status == cudaErrorMemoryAllocation && has_unused) {
      free_unused(std::unique_lock(mutex_), true);
      status = allocate();
    }
    if (status != cudaSuccess) return status;
    lock.lock();
  }
  ++in_use_;
  lock.unlock();
  taken = block(static_cast<std::byte*>(address), {this, {where, bytes}});
  return cudaSuccess;
}

void memory_pool::discard(block unsafe) noexcept {
  const give_back origin = unsafe.get_deleter();
  if (unsafe) origin.pool->put(origin.block_type, unsafe.release(), false);
}

void memory_pool::close() noexcept {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  free_unused(std::move(lock), true);
}

void memory_pool::put(kind_and_size block_type, std::byte* address, bool is_reusable) noexcept {
  std::unique_lock lock(mutex_);
  --in_use_;
  (is_reusable ? idle_ : discarded_).emplace(block_type, address);
  free_unused(std::move(lock), is_closed_);
}

// After a fault these calls fail too, and there is nothing left to do about it.
void memory_pool::free_unused(std::unique_lock<std::mutex> lock, bool all) noexcept {
  block_list due;
  if (all) due.merge(idle_);
  if (all || in_use_ == 0) due.merge(discarded_);
  lock.unlock();
  for (const auto& [each, address] : due) each.first == kind::device ? cudaFree(address) : cudaFreeHost(address);
}

}  // namespace rondo::detail
