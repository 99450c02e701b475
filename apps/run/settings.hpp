#pragma once

#include <rondo/options.hpp>

#include <map>
#include <string>
#include <vector>

namespace rondo_run {

/// Rondo's settings in this environment. It first unsets the rank, size and root, which are rondo-run's to give.
rondo::options job_settings();

/// How long rondo-run and an agent may hear nothing of each other. The ranks outlast any shorter outage, or diagnose
/// it.
std::chrono::seconds silence_limit();

/// Rondo's and NCCL's variables, but for the one that gives this host's address; and those named.
std::map<std::string, std::string> variables_to_pass(const std::vector<std::string>& named);

}  // namespace rondo_run
