#pragma once

#include <rondo/options.hpp>

#include "runtime/os/clock.hpp"

#include <algorithm>

namespace rondo::detail {

/// The times by which a rank judges a silent host. All follow from `RONDO_UNREACHABLE_TIMEOUT` and the round trip.
struct outage_limits {
  outage_limits(clock::duration timeout, const network_model& network) {
    using namespace std::chrono_literals;
    const clock::duration round_trip = std::max(network.within_site.round_trip, network.between_sites.round_trip);
    const clock::duration usual =
        std::clamp<clock::duration>(timeout / 10, std::min<clock::duration>(timeout / 5, 1s), 3s);
    stuck = std::max(usual, std::min(6 * round_trip, timeout / 2));
    give_up = timeout / 10 * 9;
    check_every = std::max<clock::duration>(usual / 6, 1ms);
    dial = std::max<clock::duration>({usual / 3, 3 * round_trip, 10ms});
  }

  /// After this much silence, another connection is dialled.
  clock::duration stuck;
  /// After this much, the peer is unreachable. The rest of the timeout is for noticing that and telling all ranks.
  clock::duration give_up;
  clock::duration check_every;
  /// How long a dial waits for the host before it begins afresh, since the kernel would wait ever longer.
  clock::duration dial;
};

}  // namespace rondo::detail
