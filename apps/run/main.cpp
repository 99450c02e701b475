#include <rondo/version.hpp>

#include "apps/run/agent.hpp"
#include "apps/run/job.hpp"
#include "apps/run/posix.hpp"

#include <CLI/CLI.hpp>

#include <iostream>

namespace {

// MPI's launchers write long options with one dash, as in `-np 4`.
void double_the_dashes(const CLI::App& app, std::vector<std::string>& words) {
  for (std::size_t i = 0; i < words.size() && words[i].starts_with('-') && words[i] != "--"; ++i) {
    if (app.get_option_no_throw("-" + words[i]) != nullptr) words[i].insert(0, 1, '-');
    const CLI::Option* const option = app.get_option_no_throw(words[i]);
    if (option != nullptr && option->get_items_expected_min() > 0) ++i;
  }
}

// Taken from the unparsed rest, because CLI11 would split a positional argument such as "[1,2]".
std::vector<std::string> command_of(const CLI::App& app) {
  std::vector<std::string> command = app.remaining();
  if (!command.empty() && command[0] == "--") {
    command.erase(command.begin());
  } else if (!command.empty() && command[0].starts_with('-')) {
    throw CLI::ExtrasError({command[0]});
  }
  if (command.empty()) throw CLI::RequiredError("PROGRAM");
  return command;
}

// Sets each `NAME=VALUE` here, and leaves only the names.
void apply_exports(std::vector<std::string>& exported) {
  for (std::string& each : exported) {
    const std::size_t equals = each.find('=');
    if (equals == std::string::npos) {
      if (std::getenv(each.c_str()) != nullptr) continue;  // NOLINT(concurrency-mt-unsafe)
      throw CLI::ValidationError("-x", each + " is not set");
    }
    if (equals == 0) throw CLI::ValidationError("-x", each + " has no name");
    rondo_run::set_variable(each.substr(0, equals), each.substr(equals + 1));
    each.resize(equals);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> words(argv + 1, argv + argc);
  if (words == std::vector<std::string>{"--agent"}) return rondo_run::run_agent();

  rondo_run::job request;
  std::string host_list;
  std::string hostfile;
  CLI::App app("Runs a program as the ranks of one Rondo job, on this host or over ssh.", "rondo-run");
  app.prefix_command();
  app.footer("PROGRAM [ARGUMENTS...] follow the options. The exit status is that of the first rank to fail.");
  app.set_version_flag("--version", "rondo-run " RONDO_VERSION_STRING);
  app.add_option("-n,--ranks,--np", request.size, "The number of ranks; with hosts, the default fills their slots")
      ->check(CLI::Range(1, rondo_run::max_ranks));
  CLI::Option* const listed = app.add_option("--hosts,--host", host_list, "Hosts, each with its slots: a,b:4");
  CLI::Option* const filed = app.add_option("--hostfile", hostfile, "An Open MPI or MPICH hostfile")->excludes(listed);
  app.add_option("--ssh", request.ssh, "The command that reaches a host")->capture_default_str();
  app.add_option("--remote-path", request.remote_path, "Where rondo-run is on the hosts, if not where it is here");
  app.add_option("-x,--export", request.exported, "NAME or NAME=VALUE: a further variable for the ranks")
      ->allow_extra_args(false);
  app.add_flag("--no-tag", request.untagged, "Do not start each line of output with its rank");
  app.add_flag("--bind", request.bind, "Pin a host's r-th rank to its r-th allowed core");
  app.add_flag("--keep-going", request.keep_going, "Leave the other ranks alone when one fails");
  app.add_option("--grace", request.grace_seconds, "Seconds that the other ranks get after a failure")
      ->check(CLI::Range(0.0, 86400.0))
      ->capture_default_str();
  try {
    double_the_dashes(app, words);
    std::ranges::reverse(words);  // As CLI11 takes them.
    app.parse(words);
    if (request.size == 0 && !*listed && !*filed) throw CLI::RequiredError("--ranks, --hosts or --hostfile");
    request.command = command_of(app);
    apply_exports(request.exported);
  } catch (const CLI::ParseError& problem) {
    return app.exit(problem) == 0 ? 0 : rondo_run::own_failure;
  }
  if (*listed || *filed) {
    request.hosts = rondo_run::assign_ranks(
        *listed ? rondo_run::parse_hosts(host_list, "--hosts") : rondo_run::read_hostfile(hostfile), request.size);
    request.size = request.hosts.back().first_rank + request.hosts.back().ranks;
  }
  return rondo_run::run(request);
} catch (const std::exception& problem) {
  std::cerr << "rondo-run: " << problem.what() << '\n';
  return rondo_run::own_failure;
}
