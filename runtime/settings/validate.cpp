#include "runtime/settings/validate.hpp"

#include "runtime/errors/raise.hpp"
#include "runtime/settings/adapter_filter.hpp"

namespace rondo::detail {
namespace {

void validate_timeout(std::string_view field, std::chrono::milliseconds timeout) {
  if (timeout.count() <= 0 || timeout > max_timeout) {
    raise(errc::invalid_setting, "options.{} is {} ms, but must be positive and at most 100 years", field,
          timeout.count());
  }
}

void validate_range(std::string_view field, int value, int least, int greatest) {
  if (value < least || value > greatest)
    raise(errc::invalid_setting, "options.{} is {}, but must be from {} to {}", field, value, least, greatest);
}

}  // namespace

bool is_within_limits(const network_model& network) noexcept {
  const auto fits = [](const network_path& path) {
    return path.round_trip.count() >= 1 && path.round_trip <= max_round_trip &&
           path.bits_per_second >= min_bits_per_second && path.bits_per_second <= max_bits_per_second;
  };
  return fits(network.within_site) && fits(network.between_sites);
}

void validate(const options& settings) {
  if (settings.size < 1 || settings.size > max_ranks) {
    raise(errc::invalid_setting, "options.size is {}, but a job has from 1 to {} ranks", settings.size, max_ranks);
  }
  if (settings.rank < 0 || settings.rank >= settings.size) {
    raise(errc::invalid_setting, "options.rank is {}, but a job of size {} has ranks 0 to {}", settings.rank,
          settings.size, settings.size - 1);
  }
  validate_timeout("join_timeout", settings.join_timeout);
  validate_timeout("timeout", settings.timeout);
  validate_timeout("unreachable_timeout", settings.unreachable_timeout);
  if (settings.spin && (settings.spin->count() < 0 || *settings.spin > max_timeout)) {
    raise(errc::invalid_setting, "options.spin is {} us, but must be from 0 to 100 years", settings.spin->count());
  }
  validate_range("streams", settings.streams, 0, max_streams);
  if (settings.eager_limit > max_eager_limit)
    raise(errc::invalid_setting, "options.eager_limit is {}, but may be {} at most", settings.eager_limit,
          max_eager_limit);
  if (settings.site.size() > longest_site_name) {
    raise(errc::invalid_setting, "options.site (RONDO_SITE) has {} bytes, and may have {}", settings.site.size(),
          longest_site_name);
  }
  if (settings.network && !is_within_limits(*settings.network)) {
    raise(errc::invalid_setting,
          "options.network is {}, but round trips are from 1 us to 10 s, and rates from 1 Mbit/s to 100 Tbit/s",
          to_string(*settings.network));
  }
  adapter_filter::parse({"options.ib_hca", settings.ib_hca});
  validate_range("ib_gid_index", settings.ib_gid_index, -1, 255);
  validate_range("ib_pkey", settings.ib_pkey, -1, max_pkey_index);
  validate_range("ib_tc", settings.ib_tc, 0, 255);
  validate_range("ib_sl", settings.ib_sl, 0, 15);
  validate_range("ib_timeout", settings.ib_timeout, 0, 31);
  if (settings.transports.empty()) raise(errc::invalid_setting, "options.transports is empty, so no link may be used");
  if (const auto [first, last] = settings.port; first > last || (first == 0 && last != 0)) {
    raise(errc::invalid_setting, "options.port runs from {} to {}, but must be 0 to 0, or rise from 1 or more", first,
          last);
  }
}

}  // namespace rondo::detail
