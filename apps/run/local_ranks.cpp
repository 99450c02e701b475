#include "apps/run/local_ranks.hpp"

#include <fmt/core.h>

#include <sched.h>

namespace rondo_run {
namespace {

// Ranks that outnumber the cores go round them again.
void bind_to_core(int index) {
  cpu_set_t cores;
  checked("cannot bind", [&] { return ::sched_getaffinity(0, sizeof(cores), &cores); });
  int skip = index % CPU_COUNT(&cores);
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &cores) && skip-- != 0) CPU_CLR(core, &cores);
  }
  checked("cannot bind", [&] { return ::sched_setaffinity(0, sizeof(cores), &cores); });
}

}  // namespace

void local_ranks::start() {
  adopt_orphans();
  children_.open();
  for (int index = 0; index < std::ssize(streams_); ++index) {
    running_[spawn(request_.command, inherited_, [&] { prepare_rank(index); })] = first_rank_ + index;
    streams_[index] = {};
  }
}

void local_ranks::prepare_rank(int index) const {
  const int rank = first_rank_ + index;
  if (rank != 0) redirect(STDIN_FILENO, ::open("/dev/null", O_RDONLY | O_CLOEXEC));
  redirect(STDOUT_FILENO, streams_[index].out.get());
  redirect(STDERR_FILENO, streams_[index].err.get());
  set_variable("RONDO_RANK", std::to_string(rank));
  set_variable("RONDO_SIZE", std::to_string(request_.size));
  if (request_.has_no_terminal) checked("cannot make a process group", [] { return ::setpgid(0, 0); });
  if (request_.bind) bind_to_core(index);
}

void local_ranks::signal(int number) {
  const bool to_group = request_.has_no_terminal && (number == SIGINT || number == SIGQUIT);
  for (const auto& [pid, rank] : running_) ::kill(to_group ? -pid : pid, number);
}

std::vector<local_ranks::ended_rank> local_ranks::reap() {
  std::vector<ended_rank> ended;
  for (const auto [pid, wait_status] : children_.reap()) {
    if (const auto rank = running_.extract(pid)) ended.push_back({rank.mapped(), wait_status});
  }
  return ended;
}

std::vector<failure> local_ranks::update(std::span<const pollfd> /*events*/) {
  std::vector<failure> failures;
  for (const auto [rank, wait_status] : reap()) {
    if (wait_status == 0) continue;
    failures.emplace_back(shell_status(wait_status), fmt::format("rank {} {}", rank, describe_end(wait_status)));
  }
  return failures;
}

}  // namespace rondo_run
