#pragma once

#include "net/bootstrap/switchboard.hpp"
#include "net/link/outage_limits.hpp"

namespace rondo::detail {

/// Dials the `group` of `callee`, on another host, until it answers: by the route that last worked, and then by all
/// others. It waits for as long as the callee's kernel holds a connection, since that process is only busy, and
/// calls `on_busy` when it finds that.
///
/// Throws `connection_refused` if nobody listens where the callee did, and `unreachable` once its host has been silent
/// for `patience`. The connection that it yields ends if the host falls silent again.
asio::awaitable<answered_call> reach(std::shared_ptr<switchboard> board, member callee, std::uint64_t group,
                                     socket_type type, outage_limits limits, clock::duration patience,
                                     std::function<void()> on_busy = {});

}  // namespace rondo::detail
