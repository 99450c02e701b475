#pragma once

#include "apps/run/posix.hpp"

#include <vector>

namespace rondo_run {

/// Tells of children that end. `SIGCHLD` must be blocked.
class child_watch {
 public:
  struct ended_child {
    pid_t pid;
    int wait_status;
  };

  void open();
  pollfd watched() const { return {signals_.get(), POLLIN, 0}; }
  /// Does not wait. The child that ended first comes first.
  std::vector<ended_child> reap();

 private:
  unique_fd signals_;
};

/// From now on, descendants whose parents die become this process's children, even those that left its session.
void adopt_orphans();

/// Has this child killed when `parent` ends. Returns false if that is too late.
bool die_with(pid_t parent);

/// Kills and reaps this process's children, and then theirs as it adopts them. Signals must be blocked.
void kill_descendants();

/// The status that a shell would give for this result of `wait`.
int shell_status(int wait_status);
/// As in "exited with status 1".
std::string describe_end(int wait_status);

}  // namespace rondo_run
