#pragma once

#include <rondo/socket.hpp>

#include "net/socket/byte_stream.hpp"

namespace rondo::detail {

/// As `socket::release`, but with its encryption, and with no moment in which a forked child would keep the descriptor
/// open.
byte_stream take_stream(socket connection);

}  // namespace rondo::detail
