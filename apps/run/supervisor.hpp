#pragma once

#include "apps/run/front.hpp"
#include "apps/run/rank_set.hpp"

namespace rondo_run {

/// Starts the ranks, passes signals to them, and ends the rest after a failure. Returns the job's exit status.
int supervise(const job& request, rank_set& ranks, const front_link& link);

}  // namespace rondo_run
