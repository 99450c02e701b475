#pragma once

#include <cstdint>

namespace rondo::detail {

/// Covers all that ranks send each other: the handshake, and every message that follows it. Any change raises it.
inline constexpr std::uint32_t protocol_version = 8;

}  // namespace rondo::detail
