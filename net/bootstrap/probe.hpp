#pragma once

#include "net/bootstrap/switchboard.hpp"

namespace rondo::detail {

/// Carries out `order`. A path that is blocked gives an empty result, since the job may never need it.
asio::awaitable<probe_result> run_probe(std::shared_ptr<switchboard> board, probe_order order);

/// The target's side of one of a probe's connections.
asio::awaitable<void> answer_probe(socket caller);

}  // namespace rondo::detail
