#pragma once

#include "net/socket/byte_stream.hpp"

#include <array>

namespace rondo::test {

/// Both ends of a connection over loopback.
std::array<detail::descriptor, 2> tcp_pair();
std::array<detail::byte_stream, 2> stream_pair(bool encrypts);

}  // namespace rondo::test
