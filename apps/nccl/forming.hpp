#pragma once

// The ways in which a communicator comes about. They run on the shared context, and terminal cancellation ends them.

#include <rondo/join.hpp>

#include "apps/nccl/ids.hpp"

namespace rondo::nccl {

/// A communicator, and where any of its ranks can meet again after it has failed, without the help of the others.
struct membership {
  communicator core;
  /// One a rank. It is zeros if that rank could reserve no port.
  std::vector<unique_id::bytes> meeting_places;
  std::optional<unique_id> own_place;
};

using formation = boost::asio::awaitable<communicator>;

formation join(meeting_point where);

/// The ranks that are not `excluded`, which is sorted, in their old order. `old` may be in any state.
formation reunite(const membership& old, const std::vector<int>& excluded, options base);

/// Where the ranks of `old` meet newcomers. Every rank knows it, so they need not be told.
unique_id::bytes growth_id(const membership& old);
/// For old ranks and newcomers alike.
formation grow(const unique_id& id, int rank, int size, options base);

/// Takes the split's place in the order of `parent`'s collectives at once.
formation split(communicator& parent, int color, int key);

/// Splits what `whole` yields, and closes that.
formation split(formation whole, int color, int key);

/// Has the new communicator's ranks tell each other their meeting places.
boost::asio::awaitable<membership> settle_in(formation made, options base);

}  // namespace rondo::nccl
