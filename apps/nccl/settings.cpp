#include "apps/nccl/settings.hpp"

#include "apps/nccl/device.hpp"
#include "apps/nccl/log.hpp"
#include "apps/nccl/status.hpp"

#include <boost/algorithm/string/predicate.hpp>

namespace rondo::nccl {
namespace {

void choose_network(options& chosen, std::string_view name) {
  const bool is_socket = boost::iequals(name, "Socket");
  require(is_socket || boost::iequals(name, "IB"), "netName is {}, but network plugins are not supported", name);
  std::erase(chosen.transports, is_socket ? transport::ib : transport::tcp);
}

}  // namespace

options options_from_environment() {
  options defaults;
  // Programs count on NCCL to wait for a rank that is loading data or writing a checkpoint.
  defaults.timeout = std::chrono::years(10);
  defaults.join_timeout = std::chrono::minutes(30);
  direct_log(defaults);
  options found = options::from_environment(std::move(defaults));
  found.launcher = launcher::none;
  return found;
}

settings settings::current() { return {options_from_environment(), current_device()}; }

settings settings::with(const ncclConfig_t* config) const {
  settings result = *this;
  if (config != nullptr) {
    // A program built with an older header has fewer fields, but all have those up to `netName`.
    require(config->magic == config_magic && config->size >= offsetof(ncclConfig_t, splitShare),
            "the config did not start as NCCL_CONFIG_INITIALIZER");
    if (config->blocking != NCCL_CONFIG_UNDEF_INT) {
      require(config->blocking == 0 || config->blocking == 1, "blocking is {}, but must be 0 or 1", config->blocking);
      result.blocking = config->blocking == 1;
    }
    if (config->netName != nullptr) choose_network(result.options, config->netName);
  }
  if (const std::string forced = variable("NCCL_COMM_BLOCKING"); !forced.empty()) {
    require(forced == "0" || forced == "1", "NCCL_COMM_BLOCKING is {}, but must be 0 or 1", forced);
    result.blocking = forced == "1";
  }
  return result;
}

}  // namespace rondo::nccl
