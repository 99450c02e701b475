#include "apps/run/front.hpp"

#include "apps/run/children.hpp"
#include "apps/run/job.hpp"

#include <sys/wait.h>

namespace rondo_run {
namespace {

volatile std::sig_atomic_t signals_fd = -1;
volatile std::sig_atomic_t passes_terminal_keys = 0;

void pass_on(int signal, siginfo_t* origin, void* /*context*/) {
  // The terminal's keys have reached the whole process group already.
  if (origin->si_code == SI_KERNEL && signal != SIGHUP && passes_terminal_keys == 0) return;
  const int saved = errno;
  const auto number = static_cast<unsigned char>(signal);
  [[maybe_unused]] const ssize_t written = ::write(signals_fd, &number, 1);
  errno = saved;
}

void pass_signals_to(int pipe, bool terminal_keys_too) {
  signals_fd = pipe;
  passes_terminal_keys = terminal_keys_too ? 1 : 0;
  struct sigaction action{};
  action.sa_sigaction = pass_on;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    // `nohup` must also protect the ranks that do not inherit its setting.
    struct sigaction earlier{};
    ::sigaction(signal, nullptr, &earlier);
    if (signal != SIGHUP || earlier.sa_handler != SIG_IGN) ::sigaction(signal, &action, nullptr);
  }
}

// Otherwise a pipe could take the number of a closed standard stream.
void fill_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) checked("cannot open /dev/null", [] { return ::open("/dev/null", O_RDWR); });
  }
}

}  // namespace

std::optional<int> front_link::take_signal() const {
  unsigned char signal = 0;
  if (::read(signals, &signal, 1) != 1) return std::nullopt;
  return signal;
}

void front_link::report(std::string_view line) const {
  const std::string text = std::string(line) + '\n';
  // If this fails, nobody is left to tell.
  [[maybe_unused]] const ssize_t written = ::write(reports, text.data(), text.size());
}

front::front() {
  fill_standard_streams();
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, exit statuses would be lost.

  sigset_t all;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, &inherited_.signal_mask);

  ::getrlimit(RLIMIT_NOFILE, &inherited_.descriptor_limit);
  const rlimit raised{inherited_.descriptor_limit.rlim_max, inherited_.descriptor_limit.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &raised);
}

pid_t front::fork_supervisor(const behaviour& how, const std::function<int(const front_link&)>& task) {
  // Opened last, so that a rank's final words come before the news of its end.
  const unique_fd reports = open(tagged(&console_text::err, how.report_tag));
  signals_ = open_pipe(O_NONBLOCK);
  const pid_t supervisor = checked("cannot start the supervisor", ::fork);
  if (supervisor == 0) {
    relay_ = {};
    signals_.write = {};
    ::_exit(task({signals_.read.get(), reports.get()}));
  }
  pass_signals_to(signals_.write.get(), how.passes_terminal_keys);
  return supervisor;
}

int front::relay_until_end(pid_t supervisor) {
  ::pthread_sigmask(SIG_SETMASK, &inherited_.signal_mask, nullptr);
  relay_.run();
  int wait_status = 0;
  checked("cannot wait for the supervisor", [&] { return ::waitpid(supervisor, &wait_status, 0); });
  return shell_status(wait_status);
}

}  // namespace rondo_run
