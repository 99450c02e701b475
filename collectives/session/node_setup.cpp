#include "collectives/session/node_setup.hpp"

#include <algorithm>
#include <set>

namespace rondo::detail {

node_setup node_setup_for(const options& settings, const roster& job, int rank, logger log) {
  std::vector<std::string> hosts;
  std::vector<std::uint64_t> host_keys;
  std::set<std::uint64_t> machines;
  for (const member& each : job.members) {
    hosts.push_back(each.host);
    host_keys.push_back(each.host_key);
    machines.insert(each.machine);
  }
  // TCP reaches every peer, so no transport that follows it in the list is ever used.
  const bool shared_memory =
      std::ranges::find(settings.transports, transport::shm) < std::ranges::find(settings.transports, transport::tcp);
  const bool crowded = std::ranges::any_of(machines, [&](auto machine) { return is_crowded(job.members, machine); });
  return {rank,
          std::move(hosts),
          {topology(host_keys), shared_memory, crowded},
          {settings.algorithm, settings.reproducible},
          std::move(log)};
}

}  // namespace rondo::detail
