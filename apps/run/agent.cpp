#include "apps/run/agent.hpp"

#include <rondo/unique_id.hpp>

#include "apps/run/front.hpp"
#include "apps/run/launcher_link.hpp"
#include "apps/run/local_ranks.hpp"
#include "apps/run/pipe_writer.hpp"
#include "apps/run/settings.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <iostream>

namespace rondo_run {
namespace {

message failure_message(const std::exception& problem) {
  return {"failed", {std::to_string(status_for(problem)), problem.what()}};
}

// Collects the ranks' command and environment on the way.
message await(std::string_view kind, launcher_link& launcher, job& request) {
  for (; !launcher.is_lost(); launcher.wait()) {
    while (const std::optional<message> received = launcher.take()) {
      if (received->kind == kind) return *received;
      if (received->kind == "variable") set_variable(received->text(0), received->text(1));
      if (received->kind == "argument") request.command.push_back(received->text(0));
    }
  }
  throw std::runtime_error("the connection to rondo-run was lost");
}

void enter_folder(const std::string& folder) {
  std::error_code trouble;
  std::filesystem::current_path(folder, trouble);
  const std::string actual = std::filesystem::current_path();
  set_variable("PWD", actual);
  if (trouble) fmt::print(stderr, "cannot enter {} ({}), so ranks start in {}\n", folder, trouble.message(), actual);
}

// Returns when the ranks have ended, or one of the processes above them has.
void serve(local_ranks& ranks, launcher_link& launcher, const front_link& link, bool has_rank_0) {
  const auto send = [&](const message& sent) { link.report(encode(sent)); };
  pipe_ends pipe = open_pipe();
  redirect(STDIN_FILENO, pipe.read.get());
  pipe.read = {};
  ranks.start();
  ::close(STDIN_FILENO);
  pipe_writer input(std::move(pipe.write));

  for (bool has_asked = !has_rank_0; ranks.running() > 0 && !launcher.is_lost();) {
    // Asking for one piece at a time keeps signals from queueing behind input.
    if (input.is_open() && input.is_flushed() && !std::exchange(has_asked, true)) send({"more"});
    std::array events{ranks.watched()[0], input.watched(), pollfd{link.signals, POLLIN, 0}};
    launcher.wait(events);
    input.flush();
    while (const std::optional<message> received = launcher.take()) {
      if (received->kind == "signal") ranks.signal(received->number(0));
      if (received->kind != "input") continue;
      input.write(received->text(0));
      if (received->text(0).empty()) input = {};
      has_asked = false;
    }
    for (const auto [rank, status] : ranks.reap()) send({"ended", {std::to_string(rank), std::to_string(status)}});
    if (events.back().revents != 0) {
      const std::optional<int> signal = link.take_signal();
      if (!signal) return;
      ranks.signal(*signal);
    }
  }
}

int run_ranks(const job& request, int first_rank, int count, launcher_link& launcher) {
  front console;
  std::vector<rank_streams> streams;
  for (int rank = first_rank; rank < first_rank + count; ++rank) {
    const auto open = [&](char mark) {
      return console.open(tagged(&console_text::out, fmt::format("{}[{}] ", mark, rank)));
    };
    streams.push_back({open(output_mark), open(error_mark)});
  }
  const pid_t front_process = ::getpid();
  return console.run(std::move(streams), {}, [&](auto& own_streams, const front_link& link) {
    try {
      local_ranks ranks(request, first_rank, console.inherited(), std::move(own_streams));
      serve(ranks, launcher, link, first_rank == 0);
    } catch (const std::exception& problem) {
      link.report(encode(failure_message(problem)));
      return status_for(problem);
    }
    // It may be stuck writing to a connection that is dead.
    if (launcher.is_lost() && ::getppid() == front_process) ::kill(front_process, SIGKILL);
    return 0;
  });
}

}  // namespace

int run_agent() try {
  // A login script may have left a line unfinished.
  std::cout << '\n' << std::flush;
  std::cerr << '\n';
  launcher_link launcher(
      unique_fd(checked("cannot read input", [] { return ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3); })));

  job request{.has_no_terminal = true};
  const message terms = await("prepare", launcher, request);
  if (request.command.empty()) throw std::runtime_error("the job has no program");
  request.size = terms.number(0);
  const int first_rank = terms.number(1);
  request.bind = terms.number(3) != 0;
  enter_folder(terms.text(4));
  launcher.set_silence_limit(std::chrono::seconds(terms.number(5)));

  // The name that ssh knows this host by may mean nothing to the others, so the root is a list of its addresses.
  std::optional<rondo::unique_id> reservation;
  if (first_rank == 0) reservation = rondo::unique_id::create(job_settings());
  std::cerr << encode({"ready", {reservation ? reservation->options_for(0, request.size).root : ""}});
  set_variable("RONDO_ROOT", await("start", launcher, request).text(0));
  return run_ranks(request, first_rank, terms.number(2), launcher);
} catch (const std::exception& problem) {
  std::cerr << encode(failure_message(problem));
  return status_for(problem);
}

}  // namespace rondo_run
