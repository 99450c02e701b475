#pragma once

#include "runtime/os/descriptor.hpp"

#include <array>

namespace rondo::test {

/// Both ends of a connection over loopback.
std::array<detail::descriptor, 2> tcp_pair();

}  // namespace rondo::test
