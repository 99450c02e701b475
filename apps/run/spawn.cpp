#include "apps/run/spawn.hpp"

#include "apps/run/children.hpp"
#include "apps/run/job.hpp"
#include "apps/run/posix.hpp"

namespace rondo_run {
namespace {

// Returns only if it fails, with the reason as an `errno`.
int execute(std::vector<std::string>& command, const inherited_state& inherited, const std::function<void()>& prepare,
            pid_t parent) try {
  if (!die_with(parent)) return ESRCH;
  prepare();
  ::setrlimit(RLIMIT_NOFILE, &inherited.descriptor_limit);
  ::pthread_sigmask(SIG_SETMASK, &inherited.signal_mask, nullptr);

  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  ::execvp(command[0].c_str(), arguments.data());
  return errno;
} catch (const std::system_error& problem) {
  return problem.code().value();
}

}  // namespace

pid_t spawn(std::vector<std::string> command, const inherited_state& inherited, const std::function<void()>& prepare) {
  // A successful exec closes this pipe unwritten.
  pipe_ends outcome = open_pipe();
  const pid_t parent = ::getpid();
  const pid_t child = checked("cannot start a process", ::fork);
  int cause = 0;
  if (child == 0) {
    cause = execute(command, inherited, prepare, parent);
    [[maybe_unused]] const ssize_t written = ::write(outcome.write.get(), &cause, sizeof(cause));
    ::_exit(own_failure);
  }
  outcome.write = {};
  if (checked("cannot start a process", [&] { return ::read(outcome.read.get(), &cause, sizeof(cause)); }) > 0) {
    throw failure(cause == ENOENT ? 127 : 126,
                  "cannot run " + command[0] + ": " + std::generic_category().message(cause));
  }
  return child;
}

}  // namespace rondo_run
