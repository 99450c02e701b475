#include <rondo/join.hpp>

#include "apps/torch/bridge/open_channel.hpp"
#include "apps/torch/bridge/process.hpp"
#include "apps/torch/bridge/settings.hpp"

namespace rondo_torch {

std::shared_ptr<const std::string> create_id() try {
  const rondo::unique_id id = rondo::unique_id::create(read_settings(longest_timeout));
  const auto both = std::make_shared<std::pair<rondo::unique_id, std::string>>(id, id.to_string());
  return {both, &both->second};
} catch (const rondo::error& error) {
  throw fault_of(error.failure());
}

std::unique_ptr<pending_channel> join(const membership& who) try {
  process& home = process::current();
  rondo::options chosen = rondo::unique_id::parse(who.id).options_for(who.rank, who.size, read_settings(who.timeout));
  if (who.join_timeout) chosen.join_timeout = read_settings(*who.join_timeout).join_timeout;
  // Every join would write the same files.
  if (!who.is_default_group) chosen.trace.clear();
  return open_channel::when_formed(home, rondo::async_join(home.io.get_executor(), chosen), chosen.timeout);
} catch (const rondo::error& error) {
  throw fault_of(error.failure());
}

}  // namespace rondo_torch
