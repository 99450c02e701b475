#pragma once

#include <boost/align/align_up.hpp>

#include <memory>
#include <memory_resource>

namespace rondo::detail {

/// Host memory that goes back to its pool, so that a steady stream of collectives allocates nothing.
class pooled_bytes {
 public:
  pooled_bytes() = default;
  pooled_bytes(std::pmr::memory_resource& pool, std::size_t size) {
    // libstdc++'s pools align a block only if its size is a multiple of the alignment.
    size = boost::alignment::align_up(size, cache_line);
    bytes_ = {static_cast<std::byte*>(pool.allocate(size, cache_line)), {&pool, size}};
  }

  std::byte* data() const noexcept { return bytes_.get(); }

 private:
  static constexpr std::size_t cache_line = 64;

  struct returner {
    std::pmr::memory_resource* pool;
    std::size_t size;
    void operator()(std::byte* bytes) const noexcept { pool->deallocate(bytes, size, cache_line); }
  };
  std::unique_ptr<std::byte, returner> bytes_{nullptr, {}};
};

}  // namespace rondo::detail
