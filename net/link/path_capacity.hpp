#pragma once

#include <rondo/options.hpp>

namespace rondo::detail {

/// A rank gives its thread back about every 100 µs, so what it has under way must keep a wire busy for longer.
inline constexpr std::chrono::microseconds time_between_turns{170};

/// What `path` carries in that time. For its round trip, that is its bandwidth-delay product.
inline std::uint64_t bytes_in(std::chrono::microseconds time, const network_path& path) noexcept {
  return path.bits_per_second / 8000 * time.count() / 1000;
}

}  // namespace rondo::detail
