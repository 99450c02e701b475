#pragma once

#include "net/bootstrap/probe_messages.hpp"

namespace rondo::detail {

/// Rounds what was measured to one of a few classes, so that runs on one network nearly always get the same model.
/// What is missing keeps its default. RDMA counts only `within_site`.
network_path classify(const probe_result& measured, bool within_site);

}  // namespace rondo::detail
