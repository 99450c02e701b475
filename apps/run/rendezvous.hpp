#pragma once

#include "apps/run/posix.hpp"

#include <string>

namespace rondo_run {

struct reserved_root {
  /// Bound but not listening: the kernel gives the port to no one else, while rank 0 can still listen on it.
  unique_fd reservation;
  std::string address;
};

reserved_root reserve_loopback_root();
std::string make_secret();

}  // namespace rondo_run
