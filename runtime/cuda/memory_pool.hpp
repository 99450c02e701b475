#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

namespace rondo::detail {

/// One device's blocks of memory, kept for the next communicator. Freeing one would wait for all of the device's
/// streams, and hold up other threads' CUDA calls meanwhile. Any call may block, so none is for a reactor.
class memory_pool {
 public:
  enum class kind : std::uint8_t { device, pinned };
  using kind_and_size = std::pair<kind, std::size_t>;

  struct give_back {
    memory_pool* pool;
    kind_and_size block_type;
    void operator()(std::byte* address) const noexcept { pool->put(block_type, address, true); }
  };
  /// Nothing may use it any more when it is destroyed.
  using block = std::unique_ptr<std::byte, give_back>;

  /// The pool's device must be the current one. If memory has run out, it frees what it has, and tries again.
  cudaError_t take(block& taken, kind where, std::size_t bytes);
  /// For a block that a dying process may still write. It is never used again, and is freed once no other is in use.
  static void discard(block unsafe) noexcept;
  /// Frees what it has, and from then on each block that comes back.
  void close() noexcept;

 private:
  using block_list = std::multimap<kind_and_size, std::byte*>;

  void put(kind_and_size block_type, std::byte* address, bool is_reusable) noexcept;
  void free_unused(std::unique_lock<std::mutex> lock, bool all) noexcept;

  std::mutex mutex_;
  block_list idle_;
  block_list discarded_;
  std::size_t in_use_ = 0;
  bool is_closed_ = false;
};

}  // namespace rondo::detail
