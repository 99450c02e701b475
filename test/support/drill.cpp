#include "test/support/drill.hpp"

#include "runtime/errors/raise.hpp"
#include "runtime/os/clock.hpp"
#include "runtime/os/descriptor.hpp"
#include "test/support/network_namespace.hpp"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <thread>

namespace rondo::test {
namespace {

using namespace std::chrono_literals;

constexpr unsigned drill_hang_guard_seconds = 180;

asio::awaitable<void> join_the_drill(options settings, const rank_body& body) {
  communicator comm = co_await async_join(co_await asio::this_coro::executor, settings);
  co_await body(comm);
  if (comm.is_open()) co_await comm.async_close();
}

void take_over_far_interface() {
  if (::unshare(CLONE_NEWNET) != 0) detail::raise_system("making a network namespace");
  run_command(fmt::format(R"(set -e
      nsenter --net --target {0} ip link set far-eth0 netns {1}
      ip address add 10.0.0.2/24 dev far-eth0
      ip link set far-eth0 up
      ip link set lo up
      until ip link show far-eth0 | grep -q 'state UP'; do sleep 0.01; done
      until nsenter --net --target {0} ip link show eth0 | grep -q 'state UP'; do sleep 0.01; done)",
                          ::getppid(), ::getpid()));
}

}  // namespace

/// What the processes of a drill share.
struct drill::blackboard {
  struct entry {
    std::array<char, 256> host{};
    std::atomic<bool> chose_its_end;
    std::atomic<detail::time_point> learnt;
  };

  std::array<entry, 512> ranks;
  std::atomic<int> housed;
  std::atomic<int> arrivals;
  std::atomic<detail::time_point> struck;
  std::atomic<bool> is_over;
};

drill::drill(int size, options settings)
    : size_(size), settings_(std::move(settings)), id_(unique_id::create(settings_)) {
  void* const memory = ::mmap(nullptr, sizeof(blackboard), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) detail::raise_system("mapping the drill's memory");
  shared_ = new (memory) blackboard();
  settings_.log_sink = [this](log_level, std::string_view text) { log_.append(text) += '\n'; };
}

drill::~drill() {
  shared_->is_over = true;
  ::munmap(shared_, sizeof(blackboard));
}

void drill::move_last_rank_away() {
  add_interface("eth0", "10.0.0.1/24");
  settings_.socket_ifname = "=eth0,far-eth0";
  id_ = unique_id::create(settings_);
  last_is_away_ = true;
}

void drill::run(const rank_body& body) {
  run_processes([&](const options& settings) { run_coroutine(join_the_drill(settings, body)); });
}

void drill::run_processes(const std::function<void(options)>& main) {
  std::cout.flush();
  std::vector<pid_t> processes;
  for (int rank = 0; rank < size_; ++rank) {
    processes.push_back(::fork());
    if (processes.back() < 0) detail::raise_system("forking");
    if (processes.back() == 0) ::_exit(play(rank, main));
  }

  std::string troubles;
  std::vector<pid_t> frozen;
  for (int rank = 0; rank < size_; ++rank) {
    int status = 0;
    detail::uninterrupted([&] { return ::waitpid(processes[rank], &status, WUNTRACED); });
    if (WIFSTOPPED(status)) frozen.push_back(processes[rank]);
    if (status != 0 && !shared_->ranks.at(rank).chose_its_end)
      troubles += fmt::format("\n  rank {} ended with wait status {}", rank, status);
  }
  for (const pid_t process : frozen) {
    ::kill(process, SIGKILL);
    detail::uninterrupted([&] { return ::waitpid(process, nullptr, 0); });
  }
  require(troubles.empty(), troubles);
}

int drill::play(int rank, const std::function<void(options)>& main) try {
  // Boost.Test's handlers would carry on with the next test case, in this process.
  for (const int fatal : {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGALRM}) std::signal(fatal, SIG_DFL);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::alarm(drill_hang_guard_seconds);
  rank_ = rank;
  take_a_host();
  main(id_.options_for(rank, size_, settings_));
  // A host outlives its job. Were it to vanish, a peer whose last acknowledgement was lost could not close cleanly.
  if (last_is_away_ && rank == size_ - 1) leave_a_child();
  std::cout.flush();
  return EXIT_SUCCESS;
} catch (...) {
  std::cout << fmt::format("rank {}: {}\n{}", rank, detail::current_failure().message, log_) << std::flush;
  return EXIT_FAILURE;
}

void drill::take_a_host() {
  if (::unshare(CLONE_NEWUTS) == 0) set_host_name(fmt::format("host{}", rank_));
  auto& host = shared_->ranks.at(rank_).host;
  ::gethostname(host.data(), host.size() - 1);
  if (last_is_away_ && rank_ == size_ - 1) take_over_far_interface();
  for (++shared_->housed; shared_->housed < size_;) std::this_thread::sleep_for(1ms);
}

asio::awaitable<void> drill::meet() {
  ++meetings_;
  for (++shared_->arrivals; shared_->arrivals < meetings_ * size_;) co_await pause_for(1ms);
}

void drill::strike() { shared_->struck = detail::clock::now(); }

void drill::die() {
  shared_->ranks.at(rank_).chose_its_end = true;
  strike();
  std::raise(SIGKILL);
}

void drill::freeze() {
  shared_->ranks.at(rank_).chose_its_end = true;
  std::raise(SIGSTOP);
}

void drill::leave_a_child() {
  const pid_t child = ::fork();
  if (child < 0) detail::raise_system("forking");
  if (child > 0) return;
  // It outlives a rank that hangs, so that its end cannot be what lets a drill pass.
  ::alarm(2 * drill_hang_guard_seconds);
  while (!shared_->is_over) std::this_thread::sleep_for(10ms);
  ::_exit(EXIT_SUCCESS);
}

std::string drill::name(int rank) const {
  return fmt::format("rank {} ({})", rank, shared_->ranks.at(rank).host.data());
}

void drill::expect(const failure& why, errc code, const std::vector<int>& culprits,
                   const std::vector<std::string>& words) {
  shared_->ranks.at(rank_).learnt = detail::clock::now();
  std::vector<culprit> blamed;
  blamed.reserve(culprits.size());
  for (const int rank : culprits) blamed.push_back({rank, shared_->ranks.at(rank).host.data()});
  require(why.code == code, fmt::format("the code is `{}`: {}", why.code.message(), why.message));
  require(why.culprits == blamed, "the culprits are wrong: " + why.message);
  for (const std::string& each : words)
    require(why.message.find(each) != std::string::npos, fmt::format("`{}` is missing from: {}", each, why.message));
}

void drill::print_delay(std::string_view fault) const {
  detail::time_point last;
  for (const blackboard::entry& each : shared_->ranks) last = std::max(last, each.learnt.load());
  const std::chrono::duration<double, std::milli> delay = last - shared_->struck.load();
  std::cout << fmt::format("{:>9.1f} ms  {}, {}\n", delay.count(), fault, to_string(settings_.transports.front()));
}

}  // namespace rondo::test
