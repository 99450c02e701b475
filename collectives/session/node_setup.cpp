#include "collectives/session/node_setup.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace rondo::detail {
namespace {

// A newcomer may have no site. Where the job has several, it gets one of its own, unless its host is known.
std::vector<std::uint64_t> site_keys_of(const roster& job) {
  std::map<std::string, std::uint64_t> named;
  for (const member& each : job.members) {
    if (!each.site.empty()) named.try_emplace(each.site, named.size());
  }
  std::vector<std::uint64_t> keys;
  if (named.size() <= 1) return keys;
  for (const member& each : job.members) keys.push_back(each.site.empty() ? each.host_key : named.at(each.site));
  return keys;
}

}  // namespace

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
          {topology(host_keys, site_keys_of(job)), shared_memory, crowded, job.network},
          {settings.algorithm, settings.reproducible},
          std::move(log),
          settings.timeout,
          settings.unreachable_timeout,
          std::nullopt,
          {settings.eager_limit, settings.message_limit}};
}

}  // namespace rondo::detail
