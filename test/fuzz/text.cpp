// What users and launchers write.

#include "net/address/text.hpp"

#include <rondo/unique_id.hpp>

#include "net/address/interface_rule.hpp"
#include "net/bootstrap/root_address.hpp"
#include "net/launch/slurm.hpp"
#include "runtime/os/cpu_quota.hpp"
#include "runtime/settings/read.hpp"
#include "runtime/settings/validate.hpp"
#include "runtime/settings/values.hpp"
#include "test/fuzz/targets.hpp"
#include "test/support/scratch_folder.hpp"

namespace rondo::fuzz {

using namespace detail;

void addresses(std::string_view input) {
  if (input.starts_with('!')) {
    const std::array existing{network_interface{"eth0", address::parse("10.0.0.1"), 24}};
    allowed_interfaces(existing, input.substr(1), address_family::any);
    return;
  }
  if (!input.starts_with("unix:")) parse_if_numeric(input);
  const address parsed = address::parse(input);
  require(address::parse(parsed.to_string()) == parsed, "an address does not survive being printed");
}

void unique_ids(std::string_view input) {
  unique_id::bytes packed{};
  input.substr(std::min<std::size_t>(input.size(), 1)).copy(reinterpret_cast<char*>(packed.data()), packed.size());
  const unique_id id = input.starts_with('!') ? unique_id::from_bytes(packed) : unique_id::parse(input);
  unique_id::parse(id.to_string());
  unique_id::from_bytes(id.to_bytes());
}

// Each line is a byte that picks a variable, then its value.
void settings(std::string_view input) {
  static constexpr std::array names{"RONDO_RANK",
                                    "RONDO_SIZE",
                                    "RONDO_ROOT",
                                    "RONDO_TRANSPORT",
                                    "RONDO_ALGORITHM",
                                    "RONDO_REPRODUCIBLE",
                                    "RONDO_SOCKET_FAMILY",
                                    "RONDO_PORT",
                                    "RONDO_ADVERTISE",
                                    "RONDO_JOIN_TIMEOUT",
                                    "RONDO_TIMEOUT",
                                    "RONDO_UNREACHABLE_TIMEOUT",
                                    "RONDO_LOG",
                                    "MASTER_ADDR",
                                    "RANK",
                                    "WORLD_SIZE",
                                    "PMI_RANK",
                                    "PMI_SIZE",
                                    "SLURM_STEP_ID",
                                    "SLURM_PROCID",
                                    "SLURM_NTASKS",
                                    "RONDO_SPIN",
                                    "RONDO_STREAMS",
                                    "RONDO_SITE",
                                    "RONDO_NETWORK",
                                    "RONDO_ENCRYPT",
                                    "RONDO_QUORUM",
                                    "RONDO_EAGER_LIMIT",
                                    "RONDO_MESSAGE_LIMIT",
                                    "PMI_FD",
                                    "PMIX_NAMESPACE"};
  environment source;
  while (!input.empty()) {
    const std::string_view line = take_until(input, '\n');
    if (line.starts_with("RONDO_")) {
      source.variables.push_back({line, "1"});
    } else if (!line.empty()) {
      source.variables.push_back({names.at(static_cast<unsigned char>(line[0]) % names.size()), line.substr(1)});
    }
  }
  options quiet;
  quiet.log_sink = [](log_level, std::string_view) {};
  const options read = read_options(source, quiet);
  validate(read);
  if (!read.network) return;
  require(parse_network({"RONDO_NETWORK", to_string(*read.network)}) == *read.network,
          "a network does not survive being printed");
}

void control_groups(std::string_view input) {
  static const test::scratch_folder root;
  for (const char* const name : {"cpu.max", "cpu/a/cpu.cfs_quota_us", "cpu/a/cpu.cfs_period_us"})
    root.write(std::filesystem::path("sys/fs/cgroup") / name, take_until(input, '|'));
  root.write("proc/self/cgroup", input);
  require(read_cpu_quota(root.path()).millicores <= 1'000'000'000, "a quota is out of range");
}

void slurm_nodes(std::string_view input) { require(!slurm_nodes_in(input).empty(), "a list has no node"); }

void roots(std::string_view input) { require(parse_root(input, address_family::any).port != 0, "a root has no port"); }

}  // namespace rondo::fuzz
