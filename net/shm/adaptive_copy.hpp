#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace rondo::detail {

/// Copies into memory that another core is about to read, in whichever of three ways has lately been fastest.
///
/// Vector stores win if the target is in this core's cache. Otherwise each line must first be taken from the reader and
/// be fetched, which some processors' `memcpy` avoids. Between cores that share no cache, it is several times faster to
/// write past the caches. Threads and virtual processors move, so this is measured rather than looked up.
class adaptive_copy {
 public:
  /// `target` must be aligned to a cache line. The bytes are visible before any later store.
  void operator()(std::byte* target, std::span<const std::byte> source) noexcept;

 private:
  /// In copies.
  static constexpr std::uint32_t shortest_interval = 16;
  static constexpr std::uint32_t longest_interval = 512;

  /// For each way, its weighted time for 64 KiB. It is 0 until that way has been tried.
  std::array<std::uint64_t, 3> cost_{};
  std::size_t best_ = 0;
  std::size_t trials_ = 0;
  std::uint32_t trial_interval_ = shortest_interval;
  std::uint32_t until_trial_ = shortest_interval;
};

}  // namespace rondo::detail
