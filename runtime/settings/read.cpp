#include "runtime/settings/read.hpp"

#include "runtime/log/logger.hpp"
#include "runtime/settings/adapter_filter.hpp"
#include "runtime/settings/identity.hpp"
#include "runtime/settings/nearest.hpp"
#include "runtime/settings/validate.hpp"
#include "runtime/settings/values.hpp"

#include <algorithm>

namespace rondo::detail {
namespace {

// Kubernetes tells every pod of each Service. For one that is named `rondo` or `rondo-root`, it sets such variables as
// RONDO_SERVICE_HOST, RONDO_PORT=tcp://10.0.0.1:80 and RONDO_ROOT_PORT_80_TCP_ADDR.
environment without_kubernetes_services(environment source) {
  constexpr std::string_view host_suffix = "_SERVICE_HOST";
  std::vector<std::string_view> services;
  for (const auto& [name, value] : source.variables) {
    if (name.starts_with("RONDO") && name.ends_with(host_suffix))
      services.push_back(name.substr(0, name.size() - host_suffix.size()));
  }
  std::erase_if(source.variables, [&](const variable& each) {
    return std::ranges::any_of(services, [&](std::string_view service) {
      const std::string_view rest = each.name.starts_with(service) ? each.name.substr(service.size()) : "";
      return rest.starts_with("_SERVICE_") || rest.starts_with("_PORT_") ||
             (rest == "_PORT" && each.value.find("://") != std::string_view::npos);
    });
  });
  return source;
}

/// Reads variables into fields, and remembers their names, so that no second list of them can go stale.
class settings_reader {
 public:
  explicit settings_reader(const environment& source) : source_(&source) {}

  template <class Field, class Parse>
  void read(Field& field, Parse parse, std::string_view name, std::string_view fallback = {}) {
    known_.push_back(name);
    std::optional<variable> setting = find_unquoted(name);
    if (!setting && !fallback.empty()) setting = find_unquoted(fallback);
    if (setting) field = parse(*setting);
  }

  /// For another library's variable, which is never suggested in place of a misspelt one.
  template <class Field, class Parse>
  void read_foreign(Field& field, Parse parse, std::string_view name) const {
    if (const std::optional<variable> setting = find_unquoted(name)) field = parse(*setting);
  }

  bool is_set(std::string_view name) const { return find_unquoted(name).has_value(); }

  /// For text in which blanks and quotes may be meant.
  void read_verbatim(std::string& field, std::string_view name) {
    known_.push_back(name);
    if (const std::optional<variable> setting = source_->find(name)) field = setting->value;
  }

  // No value is shown, since a misspelt name may hold the secret.
  void warn_of_unknown_names(const options& settings) const {
    for (const auto& [name, value] : source_->variables) {
      if (!name.starts_with("RONDO_") || value.empty() || std::ranges::count(known_, name) > 0) continue;
      logger(settings).warn("{} is not a setting, and is ignored; the nearest one is {}", name,
                            nearest_name(name, known_));
    }
  }

 private:
  std::optional<variable> find_unquoted(std::string_view name) const {
    const std::string_view value = without_quotes(source_->find(name).value_or(variable()).value);
    return value.empty() ? std::nullopt : std::optional(variable{name, value});
  }

  const environment* source_;
  // These are read elsewhere.
  std::vector<std::string_view> known_{"RONDO_RANK", "RONDO_SIZE", "RONDO_REPLACE_GLOO"};
};

}  // namespace

options read_options(const environment& source, options settings) {
  const auto trimmed = [](const variable& setting) { return without_blanks(setting.value); };
  const auto from_to = [](int least, int greatest) {
    return [=](const variable& setting) { return parse_integer(setting, least, greatest); };
  };
  const auto bytes_up_to = [](std::size_t greatest) {
    return [=](const variable& setting) { return parse_bytes(setting, greatest); };
  };
  // To NCCL, -1 means the default.
  const auto zero_to = [](int greatest) {
    return [=](const variable& setting) { return std::max(parse_integer(setting, -1, greatest), 0); };
  };
  const auto adapters = [](const variable& setting) {
    adapter_filter::parse(setting);
    return without_blanks(setting.value);
  };

  read_identity(source, settings);
  const environment own = without_kubernetes_services(source);
  settings_reader reader(own);
  reader.read(settings.root, trimmed, "RONDO_ROOT");
  reader.read_verbatim(settings.secret, "RONDO_SECRET");
  reader.read(settings.encrypt, parse_boolean, "RONDO_ENCRYPT");
  reader.read(settings.quorum, parse_quorum, "RONDO_QUORUM");
  reader.read(settings.transports, parse_transports, "RONDO_TRANSPORT");
  reader.read(settings.algorithm, parse_algorithm, "RONDO_ALGORITHM");
  reader.read(settings.reproducible, parse_boolean, "RONDO_REPRODUCIBLE");
  reader.read(settings.socket_ifname, trimmed, "RONDO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME");
  reader.read(settings.socket_family, parse_family, "RONDO_SOCKET_FAMILY", "NCCL_SOCKET_FAMILY");
  // Docker's links set this too, and without the variables by which a Service is known.
  const bool port_is_url = own.find("RONDO_PORT").value_or(variable()).value.starts_with("tcp://");
  reader.read(
      settings.port, [&](const variable& port) { return port_is_url ? settings.port : parse_port_range(port); },
      "RONDO_PORT");
  reader.read(settings.advertise, trimmed, "RONDO_ADVERTISE");
  reader.read(settings.streams, parse_streams, "RONDO_STREAMS");
  reader.read(settings.site, trimmed, "RONDO_SITE");
  reader.read(settings.network, parse_network, "RONDO_NETWORK");
  reader.read(settings.ib_hca, adapters, "RONDO_IB_HCA", "NCCL_IB_HCA");
  reader.read(settings.ib_gid_index, from_to(-1, 255), "RONDO_IB_GID_INDEX", "NCCL_IB_GID_INDEX");
  reader.read(settings.ib_tc, zero_to(255), "RONDO_IB_TC", "NCCL_IB_TC");
  reader.read(settings.ib_sl, zero_to(15), "RONDO_IB_SL", "NCCL_IB_SL");
  reader.read(settings.ib_timeout, from_to(0, 31), "RONDO_IB_TIMEOUT", "NCCL_IB_TIMEOUT");
  reader.read(settings.ib_pkey, from_to(-1, max_pkey_index), "RONDO_IB_PKEY", "NCCL_IB_PKEY");
  if (!reader.is_set("RONDO_TRANSPORT")) reader.read_foreign(settings.ib_disable, parse_boolean, "NCCL_IB_DISABLE");
  reader.read(settings.join_timeout, parse_timeout, "RONDO_JOIN_TIMEOUT");
  reader.read(settings.timeout, parse_timeout, "RONDO_TIMEOUT");
  reader.read(settings.unreachable_timeout, parse_timeout, "RONDO_UNREACHABLE_TIMEOUT");
  reader.read(settings.eager_limit, bytes_up_to(max_eager_limit), "RONDO_EAGER_LIMIT");
  reader.read(settings.message_limit, bytes_up_to(max_message_limit), "RONDO_MESSAGE_LIMIT");
  reader.read(settings.spin, parse_spin, "RONDO_SPIN");
  reader.read(settings.log_level, parse_log_level, "RONDO_LOG");
  reader.read_verbatim(settings.trace, "RONDO_TRACE");
  if (port_is_url) logger(settings).warn("RONDO_PORT is the URL of a service, not a port, and is ignored");
  reader.warn_of_unknown_names(settings);
  return settings;
}

}  // namespace rondo::detail
