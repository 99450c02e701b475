#include "runtime/settings/read.hpp"

#include "runtime/log/logger.hpp"
#include "runtime/settings/adapter_filter.hpp"
#include "runtime/settings/identity.hpp"
#include "runtime/settings/nearest.hpp"
#include "runtime/settings/values.hpp"

#include <algorithm>

namespace rondo::detail {
namespace {

/// Reads variables into fields, and remembers their names, so that no second list of them can go stale.
class settings_reader {
 public:
  explicit settings_reader(const environment& source) : source_(&source) {}

  template <class Field, class Parse>
  void read(Field& field, Parse parse, std::string_view name, std::string_view fallback = {}) {
    known_.push_back(name);
    std::optional<variable> setting = source_->find(name);
    if (!setting && !fallback.empty()) setting = source_->find(fallback);
    if (setting) field = parse(*setting);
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
  const environment* source_;
  std::vector<std::string_view> known_{"RONDO_RANK", "RONDO_SIZE"};
};

}  // namespace

options read_options(const environment& source, options settings) {
  const auto verbatim = [](const variable& setting) { return setting.value; };
  const auto trimmed = [](const variable& setting) { return without_blanks(setting.value); };
  const auto from_to = [](int least, int greatest) {
    return [=](const variable& setting) { return parse_integer(setting, least, greatest); };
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
  settings_reader reader(source);
  reader.read(settings.root, trimmed, "RONDO_ROOT");
  reader.read(settings.secret, verbatim, "RONDO_SECRET");
  reader.read(settings.transports, parse_transports, "RONDO_TRANSPORT");
  reader.read(settings.algorithm, parse_algorithm, "RONDO_ALGORITHM");
  reader.read(settings.reproducible, parse_boolean, "RONDO_REPRODUCIBLE");
  reader.read(settings.socket_ifname, trimmed, "RONDO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME");
  reader.read(settings.socket_family, parse_family, "RONDO_SOCKET_FAMILY", "NCCL_SOCKET_FAMILY");
  reader.read(settings.port, parse_port_range, "RONDO_PORT");
  reader.read(settings.advertise, trimmed, "RONDO_ADVERTISE");
  reader.read(settings.streams, parse_streams, "RONDO_STREAMS");
  reader.read(settings.site, trimmed, "RONDO_SITE");
  reader.read(settings.network, parse_network, "RONDO_NETWORK");
  reader.read(settings.ib_hca, adapters, "RONDO_IB_HCA", "NCCL_IB_HCA");
  reader.read(settings.ib_gid_index, from_to(-1, 255), "RONDO_IB_GID_INDEX", "NCCL_IB_GID_INDEX");
  reader.read(settings.ib_tc, zero_to(255), "RONDO_IB_TC", "NCCL_IB_TC");
  reader.read(settings.ib_sl, zero_to(15), "RONDO_IB_SL", "NCCL_IB_SL");
  reader.read(settings.ib_timeout, from_to(0, 31), "RONDO_IB_TIMEOUT", "NCCL_IB_TIMEOUT");
  reader.read(settings.join_timeout, parse_timeout, "RONDO_JOIN_TIMEOUT");
  reader.read(settings.timeout, parse_timeout, "RONDO_TIMEOUT");
  reader.read(settings.unreachable_timeout, parse_timeout, "RONDO_UNREACHABLE_TIMEOUT");
  reader.read(settings.spin, parse_spin, "RONDO_SPIN");
  reader.read(settings.log_level, parse_log_level, "RONDO_LOG");
  reader.read(settings.trace, verbatim, "RONDO_TRACE");
  reader.warn_of_unknown_names(settings);
  return settings;
}

}  // namespace rondo::detail
