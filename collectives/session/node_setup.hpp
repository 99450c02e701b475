#pragma once

#include "collectives/node/node.hpp"
#include "net/bootstrap/member.hpp"

namespace rondo::detail {

/// What the node of `rank` needs to know of its job. All that chooses algorithms is the same on every rank.
node_setup node_setup_for(const options& settings, const roster& job, int rank, logger log);

}  // namespace rondo::detail
