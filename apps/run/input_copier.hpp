#pragma once

#include "apps/run/posix.hpp"

namespace rondo_run {

/// Forks a child that copies standard input to the pipe returned. Reading a terminal can block even after `poll`, if a
/// pager takes the key first, and the supervisor must never block. All signals must be blocked.
unique_fd start_input_copier();

}  // namespace rondo_run
