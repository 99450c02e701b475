#pragma once

#include "apps/run/job.hpp"
#include "apps/run/line_reader.hpp"
#include "apps/run/message.hpp"
#include "apps/run/pipe_writer.hpp"
#include "apps/run/spawn.hpp"

#include <chrono>

namespace rondo_run {

/// The connection to a host's agent: an ssh process, or the agent itself if the host is this one.
struct remote_host {
  assignment place;
  /// 0 once it has been reaped.
  pid_t process;
  pipe_writer to_agent;
  line_reader from_agent;
  bool is_ready = false;
  /// Its ranks whose end has not been reported.
  int running = 0;

  void send(const message& sent) { to_agent.write(encode(sent)); }
};

/// Starts an agent on the host. Its ranks' lines go to `output`, and ssh gives up after `silence_limit`.
remote_host connect(const job& request, const assignment& place, const inherited_state& inherited, unique_fd output,
                    std::chrono::seconds silence_limit);

}  // namespace rondo_run
