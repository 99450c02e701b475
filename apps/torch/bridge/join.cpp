#include <rondo/join.hpp>

#include "apps/torch/bridge/open_channel.hpp"
#include "apps/torch/bridge/process.hpp"

namespace rondo_torch {
namespace {

rondo::options options_of(const membership& who) {
  rondo::options defaults;
  defaults.timeout = defaults.join_timeout = std::clamp(who.timeout, std::chrono::milliseconds(1), longest_timeout);
  rondo::options chosen = rondo::options::from_environment(defaults);
  chosen.launcher = rondo::launcher::none;
  // Every group would write the same files.
  if (!who.is_default_group) chosen.trace.clear();
  return rondo::unique_id::parse(who.id).options_for(who.rank, who.size, chosen);
}

}  // namespace

std::shared_ptr<const std::string> create_id() try {
  const rondo::unique_id id = rondo::unique_id::create(rondo::options::from_environment());
  const auto both = std::make_shared<std::pair<rondo::unique_id, std::string>>(id, id.to_string());
  return {both, &both->second};
} catch (const rondo::error& error) {
  throw fault_of(error.failure());
}

std::shared_ptr<channel> join(const membership& who, const std::function<bool()>& keep_waiting) try {
  process& home = process::current();
  const rondo::options chosen = options_of(who);
  rondo::future<rondo::communicator> joining = rondo::async_join(home.io.get_executor(), chosen);
  while (joining.wait_for(wait_slice) == std::future_status::timeout) {
    if (!keep_waiting()) return nullptr;
  }
  const auto dispose = [&home](const open_channel* spent) {
    if (!home.is_inherited()) delete spent;
  };
  std::shared_ptr<open_channel> joined(new open_channel(home, joining.get(), chosen.timeout), dispose);
  home.channels.add(joined);
  return joined;
} catch (const rondo::error& error) {
  throw fault_of(error.failure());
}

}  // namespace rondo_torch
