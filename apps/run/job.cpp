#include "apps/run/job.hpp"

#include "apps/run/front.hpp"
#include "apps/run/local_ranks.hpp"
#include "apps/run/message.hpp"
#include "apps/run/remote_ranks.hpp"
#include "apps/run/rendezvous.hpp"
#include "apps/run/supervisor.hpp"

#include <fmt/core.h>

namespace rondo_run {
namespace {

// An agent marks and tags its ranks' lines. Any other line comes from the host's login scripts.
line_route from_agent(const std::string& host, bool untagged) {
  return [foreign = tagged(&console_text::err, fmt::format("rondo-run: {}: ", host)), untagged](std::string_view line,
                                                                                                console_text& text) {
    if (line.empty()) return;
    if (line[0] != output_mark && line[0] != error_mark) return foreign(line, text);
    std::string& stream = line[0] == output_mark ? text.out : text.err;
    stream.append(line.substr(untagged ? line.find(' ') + 1 : 1)).push_back('\n');
  };
}

int run_here(const job& request, front& console) {
  const reserved_root root = reserve_loopback_root();
  set_variable("RONDO_ROOT", root.address);
  std::vector<rank_streams> streams;
  for (int rank = 0; rank < request.size; ++rank) {
    const std::string tag = request.untagged ? "" : fmt::format("[{}] ", rank);
    streams.push_back({console.open(tagged(&console_text::out, tag)), console.open(tagged(&console_text::err, tag))});
  }
  return console.run(std::move(streams), {.report_tag = "rondo-run: "}, [&](auto& own_streams, const front_link& link) {
    local_ranks ranks(request, 0, console.inherited(), std::move(own_streams));
    return supervise(request, ranks, link);
  });
}

int run_on_hosts(const job& request, front& console) {
  constexpr std::size_t room_for_tag = 16;
  std::vector<unique_fd> outputs;
  outputs.reserve(request.hosts.size());
  for (const assignment& host : request.hosts) {
    outputs.push_back(console.open(from_agent(host.name, request.untagged), longest_line + room_for_tag));
  }
  const front::behaviour how{.report_tag = "rondo-run: ", .passes_terminal_keys = true};
  return console.run(std::move(outputs), how, [&](auto& own_outputs, const front_link& link) {
    remote_ranks ranks(request, console.inherited(), std::move(own_outputs), link);
    return supervise(request, ranks, link);
  });
}

}  // namespace

int run(const job& request) {
  front console;
  if (find_variable("RONDO_SECRET").empty()) set_variable("RONDO_SECRET", make_secret());
  return request.hosts.empty() ? run_here(request, console) : run_on_hosts(request, console);
}

}  // namespace rondo_run
