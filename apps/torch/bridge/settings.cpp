#include "apps/torch/bridge/settings.hpp"

#include <rondo/error.hpp>
#include <rondo/interface.hpp>

#include "apps/torch/bridge/channel.hpp"
#include "runtime/log/logger.hpp"
#include "runtime/settings/read.hpp"
#include "runtime/settings/values.hpp"

#include <algorithm>
#include <atomic>

namespace rondo_torch {
namespace {

using rondo::detail::environment;
using rondo::detail::variable;

// Why this variable would break a job, or empty.
std::string trouble_with(const variable& setting) try {
  const rondo::options alone = rondo::detail::read_options({{setting}});
  if (setting.name.starts_with("NCCL_SOCKET_")) rondo::find_interfaces(alone.socket_ifname, alone.socket_family);
  return {};
} catch (const rondo::error& error) {
  return error.what();
}

}  // namespace

rondo::options read_settings(std::chrono::milliseconds timeout) {
  rondo::options defaults;
  defaults.timeout = defaults.join_timeout = std::clamp(timeout, std::chrono::milliseconds(1), longest_timeout);
  environment source = environment::of_process();
  std::vector<std::pair<std::string_view, std::string>> ignored;
  const std::string_view gloos =
      rondo::detail::without_quotes(source.find("GLOO_SOCKET_IFNAME").value_or(variable()).value);
  bool has_interfaces = source.find("RONDO_SOCKET_IFNAME").has_value();
  if (!has_interfaces && !gloos.empty()) {
    // Gloo's names are whole ones, where NCCL's are prefixes.
    const std::string names = "=" + std::string(gloos);
    has_interfaces = trouble_with({"NCCL_SOCKET_IFNAME", names}).empty();
    if (has_interfaces) {
      defaults.socket_ifname = names;
      std::erase_if(source.variables, [](const variable& each) { return each.name == "NCCL_SOCKET_FAMILY"; });
    } else {
      ignored.emplace_back("GLOO_SOCKET_IFNAME", "no interface of this host that is up is named " + std::string(gloos));
    }
  }
  std::erase_if(source.variables, [&](const variable& each) {
    if (each.name == "NCCL_SOCKET_IFNAME" && has_interfaces) return true;
    std::string trouble = each.name.starts_with("NCCL_") ? trouble_with(each) : std::string();
    if (trouble.empty()) return false;
    ignored.emplace_back(each.name, std::move(trouble));
    return true;
  });
  rondo::options chosen = rondo::detail::read_options(source, defaults);
  chosen.launcher = rondo::launcher::none;
  if (static std::atomic_flag has_warned; !ignored.empty() && !has_warned.test_and_set()) {
    for (const auto& [name, why] : ignored) rondo::detail::logger(chosen).warn("{} is ignored: {}", name, why);
  }
  return chosen;
}

}  // namespace rondo_torch
