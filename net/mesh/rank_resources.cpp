#include "net/mesh/rank_resources.hpp"

#include "net/address/offer.hpp"

#include <algorithm>

namespace rondo::detail {

rank_resources::rank_resources(const options& settings) {
  if (!settings.trace.empty()) trace = std::make_shared<trace_file>(settings, host_name(), logger(settings));
}

void rank_resources::learn_from(const roster& job, int rank) {
  const member& self = job.members[rank];
  if (!local_rank) local_rank = std::ranges::count(std::span(job.members).first(rank), self.machine, &member::machine);
  rivals.for_thread |= std::ranges::count(job.members, self.context, &member::context) > 1;
  rivals.for_core |= is_crowded(job.members, self.machine);
  rivals.for_quota |= is_short_of_quota(job.members, self);
}

}  // namespace rondo::detail
