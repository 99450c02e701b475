#pragma once

#include "apps/run/hosts.hpp"

#include <stdexcept>
#include <string>
#include <vector>

namespace rondo_run {

/// The exit status when rondo-run itself fails, as with `env` and `timeout`.
inline constexpr int own_failure = 125;

/// What the command line asks for.
struct job {
  std::vector<std::string> command;
  int size = 0;
  bool untagged = false;
  bool bind = false;
  bool keep_going = false;
  double grace_seconds = 3;

  /// Empty for a job on this host alone.
  std::vector<assignment> hosts;
  std::string ssh = "ssh";
  /// Where rondo-run is on the other hosts. Empty means where it is here.
  std::string remote_path;
  /// The names of further variables to pass on.
  std::vector<std::string> exported;
  /// Each rank leads a process group, which gets `INT` and `QUIT` as a whole, as it would from a terminal.
  bool has_no_terminal = false;
};

/// Why the job's exit status is not 0. If it is thrown, the job ends at once.
struct failure : std::runtime_error {
  failure(int exit_status, const std::string& reason) : runtime_error(reason), status(exit_status) {}
  int status;
};

inline int status_for(const std::exception& problem) {
  const auto* const known = dynamic_cast<const failure*>(&problem);
  return known != nullptr ? known->status : own_failure;
}

/// Runs the job to its end, and returns the exit status.
int run(const job& request);

}  // namespace rondo_run
