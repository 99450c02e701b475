#pragma once

#include <rondo/version.hpp>

#include <cstddef>
#include <memory>

namespace rondo::detail {

void* allocate_recycled(std::size_t bytes);
void recycle(void* block, std::size_t bytes) noexcept;

/// Takes small blocks from those that this thread has freed. Asio's own allocator keeps only two, and only on a thread
/// that is inside `run()`.
template <class T>
struct recycling_allocator {
  using value_type = T;

  recycling_allocator() = default;
  template <class Other>
  recycling_allocator(const recycling_allocator<Other>& /*other*/) noexcept {}  // NOLINT(*-explicit-constructor)

  T* allocate(std::size_t count) {
    if constexpr (alignof(T) > alignof(std::max_align_t)) return std::allocator<T>().allocate(count);
    return static_cast<T*>(allocate_recycled(count * sizeof(T)));
  }
  void deallocate(T* block, std::size_t count) noexcept {
    if constexpr (alignof(T) > alignof(std::max_align_t)) return std::allocator<T>().deallocate(block, count);
    recycle(block, count * sizeof(T));
  }

  friend bool operator==(const recycling_allocator&, const recycling_allocator&) = default;
};

}  // namespace rondo::detail
