#pragma once

#include "apps/torch/bridge/channel.hpp"

#include <torch/csrc/distributed/c10d/Store.hpp>

// These release the GIL while they wait, let Ctrl-C through, and throw a `fault` if the channel cannot be formed.

namespace rondo_torch {

std::shared_ptr<channel> await_channel(pending_channel& pending);

/// Rank 0 leaves its address and a new secret in `store`, under `key`, for as long as joining takes.
std::shared_ptr<channel> join_through(c10d::Store& store, const std::string& key, membership who);

/// As `channel::form_subgroup`. It returns once all have come.
std::shared_ptr<channel> form_subgroup(channel& parent, const std::vector<int>& ranks, const std::string& purpose,
                                       std::chrono::milliseconds timeout);

}  // namespace rondo_torch
