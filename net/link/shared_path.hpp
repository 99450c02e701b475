#pragma once

#include <atomic>
#include <cstdint>

namespace rondo::detail {

/// The way from one rank to the other hosts of its site, or that to other sites. Several links share it.
struct shared_path {
  /// As measured while joining, or else as given.
  std::atomic<std::uint64_t> bits_per_second = 0;
  std::atomic<bool> is_measured = false;
  /// By those links together, as far as their peers have acknowledged.
  std::atomic<std::uint64_t> bytes_sent = 0;
};

}  // namespace rondo::detail
