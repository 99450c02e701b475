#pragma once

#include <bit>
#include <memory_resource>
#include <utility>

namespace rondo::detail {

/// Stands behind a pool, and keeps the last block that was too large for it. So a call on a long path, which needs much
/// scratch memory, does not allocate each time.
class block_keeper final : public std::pmr::memory_resource {
 public:
  static constexpr std::size_t largest_pooled = std::size_t{4} << 20U;

  block_keeper() = default;
  block_keeper(const block_keeper&) = delete;
  block_keeper& operator=(const block_keeper&) = delete;
  ~block_keeper() override { release(); }

  void release() noexcept {
    if (kept_.start != nullptr) heap_->deallocate(std::exchange(kept_.start, nullptr), kept_.size, kept_.alignment);
  }

 private:
  struct block {
    void* start = nullptr;
    std::size_t size = 0;
    std::size_t alignment = 0;
  };

  void* do_allocate(std::size_t size, std::size_t alignment) override {
    if (size <= largest_pooled) return heap_->allocate(size, alignment);
    if (kept_.start != nullptr && kept_.size == std::bit_ceil(size) && kept_.alignment == alignment)
      return std::exchange(kept_.start, nullptr);
    return heap_->allocate(std::bit_ceil(size), alignment);
  }

  void do_deallocate(void* start, std::size_t size, std::size_t alignment) override {
    if (size <= largest_pooled) return heap_->deallocate(start, size, alignment);
    release();
    kept_ = {start, std::bit_ceil(size), alignment};
  }

  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::pmr::memory_resource* heap_ = std::pmr::new_delete_resource();
  block kept_;
};

}  // namespace rondo::detail
