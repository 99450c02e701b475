#pragma once

#include "apps/run/relay.hpp"
#include "apps/run/spawn.hpp"

#include <optional>

namespace rondo_run {

/// The supervisor's pipes to the front process.
struct front_link {
  /// Each byte is a signal to pass on. The pipe ends if the front process has gone.
  int signals;
  int reports;

  /// Call it once `signals` is readable. Nothing if the front process has gone.
  std::optional<int> take_signal() const;
  /// Has a line written to standard error.
  void report(std::string_view line) const;
};

/// rondo-run is two processes. The front one relays output, and may block on it or be killed. Its child, the
/// supervisor, owns the ranks, and ends them if the front one goes. Both stay in the caller's process group, so that
/// job control works and rank 0 can read the terminal.
class front {
 public:
  struct behaviour {
    std::string report_tag;
    /// Whether to pass on Ctrl-C too, because the ranks are out of the terminal's reach.
    bool passes_terminal_keys = false;
  };

  /// Blocks all signals, which the supervisor leaves so.
  front();

  const inherited_state& inherited() const { return inherited_; }
  unique_fd open(line_route route, std::size_t line_limit = longest_line) {
    return relay_.open(std::move(route), line_limit);
  }

  /// Forks the supervisor, which calls `task(pipes, link)`, and returns that call's result. `pipes` are the ends that
  /// `open` gave, which only the supervisor keeps.
  template <class Pipes, class Task>
  int run(Pipes pipes, const behaviour& how, Task task) {
    const pid_t supervisor = fork_supervisor(how, [&](const front_link& link) { return task(pipes, link); });
    pipes.clear();
    return relay_until_end(supervisor);
  }

 private:
  pid_t fork_supervisor(const behaviour& how, const std::function<int(const front_link&)>& task);
  int relay_until_end(pid_t supervisor);

  inherited_state inherited_{};
  relay relay_;
  /// The reading end stays open too, so that a signal after the supervisor's end causes no `SIGPIPE`.
  pipe_ends signals_;
};

}  // namespace rondo_run
