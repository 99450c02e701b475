#include "apps/run/children.hpp"

#include <fmt/core.h>

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <charconv>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

namespace rondo_run {
namespace {

// Not every kernel has /proc/self/task/*/children, but `waitid` knows a child from any other process.
std::vector<pid_t> list_children() {
  std::vector<pid_t> children;
  std::error_code no_proc;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", no_proc)) {
    const std::string name = entry.path().filename();
    pid_t pid = 0;
    std::from_chars(name.data(), name.data() + name.size(), pid);
    if (siginfo_t end{}; pid > 0 && ::waitid(P_PID, pid, &end, WEXITED | WNOHANG | WNOWAIT) == 0)
      children.push_back(pid);
  }
  return children;
}

}  // namespace

void child_watch::open() {
  sigset_t wanted;
  ::sigemptyset(&wanted);
  ::sigaddset(&wanted, SIGCHLD);
  signals_ =
      unique_fd(checked("cannot watch children", [&] { return ::signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK); }));
}

std::vector<child_watch::ended_child> child_watch::reap() {
  std::vector<ended_child> ended;
  signalfd_siginfo first{};
  if (::read(signals_.get(), &first, sizeof(first)) <= 0) return ended;
  // The signal names the child that ended first, while `waitpid` goes by age.
  for (const pid_t which : {static_cast<pid_t>(first.ssi_pid), -1}) {
    for (ended_child child{}; (child.pid = ::waitpid(which, &child.wait_status, WNOHANG)) > 0;) ended.push_back(child);
  }
  return ended;
}

void adopt_orphans() {
  checked("cannot adopt orphans", [] { return ::prctl(PR_SET_CHILD_SUBREAPER, 1); });
}

bool die_with(pid_t parent) { return ::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && ::getppid() == parent; }

void kill_descendants() {
  while (::waitpid(-1, nullptr, WNOHANG) >= 0) {
    std::vector<pid_t> killed = list_children();
    std::erase_if(killed, [](pid_t child) { return ::kill(child, SIGKILL) != 0; });
    if (killed.empty()) return;
    for (const pid_t child : killed) ::waitpid(child, nullptr, 0);
  }
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::string describe_end(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  return fmt::format("was killed by signal {} ({})", signal, ::strsignal(signal));  // NOLINT(concurrency-mt-unsafe)
}

}  // namespace rondo_run
