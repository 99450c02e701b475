#pragma once

#include "net/bootstrap/application.hpp"
#include "net/bootstrap/frames.hpp"
#include "runtime/os/clock.hpp"

namespace rondo::detail {

/// The root's part in learning the network, once every rank has applied. It gives the members their sites, unless they
/// have named them, and sets the job's model, unless that is `given`. A job on one host is left as it is.
///
/// `lines` has the connection to each rank, on which it waits for a `join_reply`. That to rank 0 is not used.
/// Throws `timed_out`, naming the rank, if one has not answered by `deadline`.
asio::awaitable<void> survey_network(roster& job, std::vector<std::shared_ptr<socket>> lines,
                                     std::optional<network_model> given, time_point deadline);

}  // namespace rondo::detail
