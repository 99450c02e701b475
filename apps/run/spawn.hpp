#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <csignal>
#include <functional>
#include <string>
#include <vector>

namespace rondo_run {

/// What rondo-run changes for itself, as it found it.
struct inherited_state {
  sigset_t signal_mask;
  rlimit descriptor_limit;
};

/// Starts a child that dies with this process. The child first calls `prepare`, which may throw `std::system_error`.
/// Returns once it runs the program, or throws a `failure` with the status that a shell would give.
pid_t spawn(std::vector<std::string> command, const inherited_state& inherited, const std::function<void()>& prepare);

}  // namespace rondo_run
