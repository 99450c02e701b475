#include "apps/torch/bridge/process.hpp"

#include "apps/torch/bridge/open_channel.hpp"
#include "runtime/async/context_access.hpp"

#include <algorithm>

namespace rondo_torch {

void process::refuse_child() const {
  if (is_inherited()) throw fault(fault::kind::other, "a forked child cannot use its parent's process group");
}

bool leave_all(const std::optional<std::string>& abort_reason, clock::time_point deadline) {
  process& home = process::current();
  std::vector<std::shared_ptr<transfer>> goodbyes;
  for (const std::shared_ptr<open_channel>& each : home.channels.living()) {
    if (abort_reason) each->abort(*abort_reason);
    goodbyes.push_back(each->close());
  }
  return std::ranges::all_of(goodbyes,
                             [&](const auto& goodbye) { return !goodbye || goodbye->wait_until(deadline); }) &&
         rondo::detail::context_access::wait_until(home.io, deadline, [&] { return home.running_transfers == 0; }) &&
         home.workers.drain_until(deadline);
}

}  // namespace rondo_torch
