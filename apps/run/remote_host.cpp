#include "apps/run/remote_host.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <fmt/core.h>

#include <sys/utsname.h>

#include <filesystem>

namespace rondo_run {
namespace {

bool is_this_host(const assignment& place) {
  utsname system{};
  ::uname(&system);
  return !place.ssh_port && (place.name == "localhost" || place.name == system.nodename);
}

std::string quoted_for_shell(const std::string& word) {
  return "'" + boost::replace_all_copy(word, "'", "'\\''") + "'";
}

// Only the agent's path passes through the remote shell. All else, the secret too, goes over standard input.
std::vector<std::string> agent_command(const job& request, const assignment& place,
                                       std::chrono::seconds silence_limit) {
  const std::string self = std::filesystem::read_symlink("/proc/self/exe");
  if (is_this_host(place)) return {self, "--agent"};
  // ssh keeps the first value of an option, so those in the user's command win.
  std::vector<std::string> command{"/bin/sh",
                                   "-c",
                                   "exec " + request.ssh + " \"$@\"",
                                   "sh",
                                   "-T",
                                   "-oBatchMode=yes",
                                   "-oConnectTimeout=10",
                                   "-oServerAliveInterval=1",
                                   fmt::format("-oServerAliveCountMax={}", silence_limit.count())};
  if (place.ssh_port) command.push_back(fmt::format("-oPort={}", *place.ssh_port));
  command.push_back(place.name);
  command.push_back("exec " + quoted_for_shell(request.remote_path.empty() ? self : request.remote_path) + " --agent");
  return command;
}

}  // namespace

remote_host connect(const job& request, const assignment& place, const inherited_state& inherited, unique_fd output,
                    std::chrono::seconds silence_limit) {
  pipe_ends input = open_pipe();
  pipe_ends errors = open_pipe();
  const pid_t process = spawn(agent_command(request, place, silence_limit), inherited, [&] {
    // Ctrl-C must not cut the connection that is to carry it to the ranks.
    checked("cannot leave the terminal", ::setsid);
    redirect(STDIN_FILENO, input.read.get());
    redirect(STDOUT_FILENO, output.get());
    redirect(STDERR_FILENO, errors.write.get());
  });
  return {place, process, pipe_writer(std::move(input.write)), line_reader(std::move(errors.read))};
}

}  // namespace rondo_run
