#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace rondo::detail {

/// Copies into memory that another core is about to read, in whichever of two ways has lately been faster.
///
/// Ordinary stores win if the target is in this core's cache, or in one that the two cores share. Otherwise each line
/// must first be taken from the reader and then be fetched back, and it is several times faster to write past the
/// caches. Threads and virtual processors move, so this is measured rather than looked up.
class adaptive_copy {
 public:
  /// `target` must be aligned to a cache line. The bytes are visible before any later store.
  void operator()(std::byte* target, std::span<const std::byte> source) noexcept;

 private:
  /// In copies.
  static constexpr std::uint32_t shortest_interval = 16;
  static constexpr std::uint32_t longest_interval = 512;

  /// Nanoseconds for each 64 KiB: ordinary, then streaming.
  std::array<std::uint64_t, 2> cost_{};
  bool streaming_won_ = false;
  std::uint32_t trial_interval_ = shortest_interval;
  std::uint32_t until_trial_ = shortest_interval;
};

}  // namespace rondo::detail
