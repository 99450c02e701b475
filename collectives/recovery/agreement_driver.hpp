#pragma once

#include "collectives/recovery/agreement.hpp"
#include "net/bootstrap/switchboard.hpp"

namespace rondo::detail {

/// For `agreement::setup`, such that a silent rank costs no more than `RONDO_UNREACHABLE_TIMEOUT` in all.
clock::duration longest_silence_in_agreement(const options& settings, const roster& job);

/// Runs an `agreement` among the ranks of `job`, on the switchboard's strand. Throws `no_quorum` unless it yields a
/// decision that has this rank. The switchboard repeats the decision to latecomers until it has
/// `most_concluded` newer ones.
asio::awaitable<recovery_decision> run_agreement(std::shared_ptr<switchboard> board, std::shared_ptr<const roster> job,
                                                 agreement::setup given);

}  // namespace rondo::detail
