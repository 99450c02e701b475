#pragma once

#include "runtime/cuda/memory_pool.hpp"
#include "runtime/cuda/private_stream.hpp"

#include <bit>
#include <deque>

namespace rondo::detail {

/// Memory that a stream's thread takes from the pool on demand. Growing it leaves earlier addresses valid.
class growing_block {
 public:
  growing_block(private_stream& stream, memory_pool& pool, memory_pool::kind where) noexcept
      : stream_(stream), pool_(pool), where_(where) {}

  /// Null until there are this many bytes.
  std::byte* at_least(std::size_t bytes) {
    if (bytes > size_) {
      size_ = std::bit_ceil(bytes);
      allocated_ = stream_.set_up(
          where_ == memory_pool::kind::device ? "allocating device memory" : "allocating pinned memory",
          [this, &made = blocks_.emplace_back(), size = size_] { return pool_.take(made, where_, size); });
    }
    return allocated_.is_ready() ? blocks_.back().get() : nullptr;
  }

  std::size_t size() const noexcept { return size_; }

 private:
  private_stream& stream_;
  memory_pool& pool_;
  memory_pool::kind where_;
  /// Each is at least twice the one before.
  std::deque<memory_pool::block> blocks_;
  std::size_t size_ = 0;
  stream_future allocated_;
};

}  // namespace rondo::detail
