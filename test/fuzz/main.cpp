#include "test/fuzz/targets.hpp"

#include <cstdlib>
#include <map>
#include <span>

namespace {

using namespace rondo::fuzz;
using target = void (*)(std::string_view);

target chosen = nullptr;

}  // namespace

// libFuzzer leaves flags that begin with two dashes to us.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const std::map<std::string_view, target> targets{
      {"--handshake", socket_handshake},
      {"--application", bootstrap_application},
      {"--roster", bootstrap_roster},
      {"--welcome", admission_replies},
      {"--link-request", link_requests},
      {"--recovery", recovery_messages},
      {"--stream", stream_messages},
      {"--striped", striped_messages},
      {"--resumable", resumed_messages},
      {"--rdma-handshake", rdma_handshake},
      {"--rdma", rdma_messages},
      {"--probe", probe_results},
      {"--control", control_messages},
      {"--point-to-point", point_to_point_messages},
      {"--keyed", keyed_messages},
      {"--collective", collective_messages},
      {"--address", addresses},
      {"--root", roots},
      {"--unique-id", unique_ids},
      {"--settings", settings},
      {"--cgroup", control_groups},
      {"--slurm", slurm_nodes},
      {"--pmi", pmi_replies},
      {"--torchrun", torchrun_replies},
      {"--hostfile", hostfiles},
      {"--agent", agent_messages},
  };
  for (const char* argument : std::span(*argv, *argc)) {
    if (targets.contains(argument)) chosen = targets.at(argument);
  }
  if (chosen != nullptr) return 0;
  for (const auto& [flag, function] : targets) fmt::print("{}\n", flag);
  std::fflush(stdout);
  std::_Exit(EXIT_FAILURE);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) try {
  chosen({data, size});
  return 0;
} catch (const rondo::error&) {
  return 0;
}
