#pragma once

#include "net/bootstrap/application.hpp"
#include "net/bootstrap/switchboard.hpp"

namespace rondo::detail {

/// Rank 0's part of a join: collects every rank's application, and sends all of them the roster, or else the reason why
/// there is none. Afterwards the root tells latecomers that their rank is taken.
asio::awaitable<roster> admit_ranks(std::shared_ptr<switchboard> board, application own, time_point deadline);

}  // namespace rondo::detail
