#pragma once

#include <rondo/options.hpp>

#include <chrono>

namespace rondo_torch {

/// Rondo's settings from the environment, for a group whose timeout is `timeout`. A job that Gloo would run must run:
/// so Gloo's choice of interfaces comes before NCCL's, and a variable of NCCL's that does not fit this host is ignored.
rondo::options read_settings(std::chrono::milliseconds timeout);

}  // namespace rondo_torch
