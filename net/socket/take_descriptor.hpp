#pragma once

#include <rondo/socket.hpp>

#include "runtime/os/descriptor.hpp"

namespace rondo::detail {

/// As `socket::release`, but with no moment in which a forked child would keep the descriptor open.
descriptor take_descriptor(socket connection);

}  // namespace rondo::detail
