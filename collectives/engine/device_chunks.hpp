#pragma once

// Each chunk of device memory costs a few trips between the GPU and the host, so large buffers want chunks of several
// megabytes. Links take no such messages, but `accelerator::link_for_memory` does, if the peer has an accelerator too.

#include "net/link/link.hpp"

#include <algorithm>
#include <bit>

namespace rondo::detail {

/// It shrinks as the job grows, since a rank may have slots for every other.
constexpr std::size_t largest_device_chunk(int ranks) noexcept {
  constexpr std::size_t mebibyte = std::size_t{1} << 20U;
  return std::clamp(std::bit_floor(16 * mebibyte / ranks), max_message_size, 4 * mebibyte);
}

/// The chunk for `bytes`, where `usual` is the one for host memory. A few chunks are left, so that copies overlap.
constexpr std::size_t device_chunk(std::uint64_t bytes, std::size_t usual, int ranks) noexcept {
  return std::max(usual, std::min(std::bit_floor(bytes / 4), largest_device_chunk(ranks)));
}

}  // namespace rondo::detail
