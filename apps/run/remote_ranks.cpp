#include "apps/run/remote_ranks.hpp"

#include "apps/run/input_copier.hpp"
#include "apps/run/settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <numeric>

namespace rondo_run {
namespace {

using namespace std::chrono_literals;
using std::to_string;

// The order of `watched`: these two, and then two for each host.
constexpr std::size_t input_event = 1;
constexpr std::size_t first_host_event = 2;

}  // namespace

remote_ranks::~remote_ranks() {
  // An agent kills its ranks when its input ends. Waiting for that leaves none behind when rondo-run returns.
  for (remote_host& host : hosts_) host.to_agent = {};
  const auto is_awaited = [&](const remote_host& host) { return host.process != 0 && has_started_; };
  for (const deadline limit(2s); std::ranges::any_of(hosts_, is_awaited) && !limit.has_passed();) {
    pollfd event = children_.watched();
    ::poll(&event, 1, limit.milliseconds_left());
    reap_hosts();
  }
  for (const remote_host& host : hosts_) {
    if (host.process != 0) ::kill(-host.process, SIGKILL);
  }
  kill_descendants();
}

void remote_ranks::start() {
  const std::chrono::seconds silence = silence_limit();
  std::string common;
  for (const auto& [name, value] : variables_to_pass(request_.exported)) common += encode({"variable", {name, value}});
  for (const std::string& word : request_.command) common += encode({"argument", {word}});

  children_.open();
  input_ = start_input_copier();
  for (std::size_t i = 0; i < request_.hosts.size(); ++i) {
    const assignment& place = request_.hosts[i];
    remote_host& host = hosts_.emplace_back(connect(request_, place, inherited_, std::move(outputs_[i]), silence));
    host.to_agent.write(common);
    host.send({"prepare",
               {to_string(request_.size), to_string(place.first_rank), to_string(place.ranks),
                request_.bind ? "1" : "0", std::filesystem::current_path(), to_string(silence.count())}});
    if (heartbeat_.has_passed() || i == 0) beat();
  }
  reminder_ = deadline(2s);
  start_limit_ = deadline(std::max(silence, 60s));
}

void remote_ranks::signal(int number) {
  if (!has_started_) throw failure(128 + number, "interrupted before the ranks had started");
  for (remote_host& host : hosts_) host.send({"signal", {to_string(number)}});
}

std::vector<pollfd> remote_ranks::watched() const {
  std::vector<pollfd> events{children_.watched(), {wants_input_ ? input_.get() : -1, POLLIN, 0}};
  for (const remote_host& host : hosts_) {
    events.push_back({host.from_agent.source(), POLLIN, 0});
    events.push_back(host.to_agent.watched());
  }
  return events;
}

std::vector<failure> remote_ranks::update(std::span<const pollfd> events) {
  std::vector<failure> failures;
  for (std::size_t i = 0; i < hosts_.size(); ++i) {
    if (events[first_host_event + 2 * i].revents != 0) read_from(hosts_[i], failures);
    hosts_[i].to_agent.flush();
  }
  for (const auto& [host, wait_status] : reap_hosts()) handle_exit(*host, wait_status, failures);
  if (events[input_event].revents != 0) forward_input();
  if (heartbeat_.has_passed()) beat();
  if (!has_started_) start_if_all_are_ready();
  return failures;
}

// All are marked before any is handled, since that may throw, and a reaped process's id must never be signalled.
std::vector<std::pair<remote_host*, int>> remote_ranks::reap_hosts() {
  std::vector<std::pair<remote_host*, int>> exits;
  for (const auto [pid, wait_status] : children_.reap()) {
    const auto host = std::ranges::find(hosts_, pid, &remote_host::process);
    if (host == hosts_.end()) continue;
    host->process = 0;
    exits.emplace_back(&*host, wait_status);
  }
  return exits;
}

int remote_ranks::running() const {
  return std::transform_reduce(hosts_.begin(), hosts_.end(), 0, std::plus(), std::mem_fn(&remote_host::running));
}

bool remote_ranks::is_done() const {
  return std::ranges::count(hosts_, 0, &remote_host::process) == std::ssize(hosts_);
}

void remote_ranks::read_from(remote_host& host, std::vector<failure>& failures) try {
  host.from_agent.read([&](std::string_view line) {
    if (line.ends_with('\r')) line.remove_suffix(1);  // As ssh's own lines do.
    if (const std::optional<message> received = decode(line)) {
      handle(host, *received, failures);
    } else if (!line.empty()) {
      link_.report(fmt::format("{}: {}", host.place.name, line));
    }
  });
} catch (const std::exception& problem) {
  throw failure(status_for(problem), fmt::format("{}: {}", host.place.name, problem.what()));
}

void remote_ranks::handle(remote_host& host, const message& received, std::vector<failure>& failures) {
  if (received.kind == "ready") {
    host.is_ready = true;
    if (host.place.first_rank == 0) root_ = received.text(0);
  } else if (received.kind == "more") {
    wants_input_ = true;
  } else if (received.kind == "ended") {
    --host.running;
    if (const int wait_status = received.number(1); wait_status != 0) {
      failures.emplace_back(shell_status(wait_status), fmt::format("rank {} ({}) {}", received.number(0),
                                                                   host.place.name, describe_end(wait_status)));
    }
  } else if (received.kind == "failed") {
    throw failure(received.number(0), received.text(1));
  }
}

void remote_ranks::handle_exit(remote_host& host, int wait_status, std::vector<failure>& failures) {
  // The pipe need not end: a connection that ssh keeps for later may hold it.
  for (std::array<pollfd, 1> rest{};;) {
    rest[0] = {host.from_agent.source(), POLLIN, 0};
    if (!wait_for(rest, 0)) break;
    read_from(host, failures);
  }
  host.to_agent = {};
  const std::string& name = host.place.name;
  if (!has_started_) {
    const bool is_missing = shell_status(wait_status) == 127;
    throw failure(own_failure, fmt::format("cannot start ranks on {}: ssh {}{}", name, describe_end(wait_status),
                                           is_missing ? "; if rondo-run is elsewhere there, give --remote-path" : ""));
  }
  if (const int lost = std::exchange(host.running, 0); lost > 0) {
    failures.emplace_back(
        own_failure, fmt::format("lost the connection to {}, which ran {} rank{}", name, lost, lost == 1 ? "" : "s"));
  }
}

void remote_ranks::start_if_all_are_ready() {
  std::vector<std::string_view> late;
  for (const remote_host& host : hosts_) {
    if (!host.is_ready) late.emplace_back(host.place.name);
  }
  if (late.empty()) {
    has_started_ = true;
    for (remote_host& host : hosts_) {
      host.send({"start", {root_}});
      host.running = host.place.ranks;
    }
  } else if (start_limit_.has_passed()) {
    throw failure(own_failure, fmt::format("no answer from {}", fmt::join(late, ", ")));
  } else if (reminder_.has_passed()) {
    link_.report(fmt::format("waiting for {}", fmt::join(late, ", ")));
    reminder_ = {};
  }
}

void remote_ranks::forward_input() {
  std::string bytes(64 << 10, '\0');
  bytes.resize(checked("cannot read the input", [&] { return ::read(input_.get(), bytes.data(), bytes.size()); }));
  hosts_[0].send({"input", {bytes}});
  wants_input_ = false;
}

void remote_ranks::beat() {
  for (remote_host& host : hosts_) {
    if (host.to_agent.is_flushed()) host.send({"heartbeat"});
  }
  heartbeat_ = deadline(1s);
}

}  // namespace rondo_run
