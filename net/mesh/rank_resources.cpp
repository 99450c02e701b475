#include "net/mesh/rank_resources.hpp"

#include "net/address/offer.hpp"
#include "runtime/settings/validate.hpp"

#include <algorithm>

namespace rondo::detail {
namespace {

void learn_rate(shared_path& path, std::uint64_t measured, const network_path& modelled) {
  if (path.is_measured) return;
  path.bits_per_second = measured != 0 ? std::min(measured, max_bits_per_second) : modelled.bits_per_second;
  path.is_measured = measured != 0;
}

}  // namespace

rank_resources::rank_resources(const options& settings) {
  if (!settings.trace.empty()) trace = std::make_shared<trace_file>(settings, host_name(), logger(settings));
}

void rank_resources::learn_from(const roster& job, int rank) {
  const member& self = job.members[rank];
  const auto on_this_machine = [&](int ranks) {
    return static_cast<int>(std::ranges::count(std::span(job.members).first(ranks), self.machine, &member::machine));
  };
  if (!position) position = {on_this_machine(rank), on_this_machine(job.size())};
  rivals.for_thread |= std::ranges::count(job.members, self.context, &member::context) > 1;
  rivals.for_core |= is_crowded(job.members, self.machine);
  rivals.for_quota |= is_short_of_quota(job.members, self);
  learn_rate(*within_site, job.measured_within_site, job.network.within_site);
  learn_rate(*between_sites, job.measured_between_sites, job.network.between_sites);
}

}  // namespace rondo::detail
