#include <rondo/options.hpp>

#include "runtime/settings/environment.hpp"
#include "runtime/settings/names.hpp"
#include "runtime/settings/read.hpp"

#include <fmt/core.h>

#include <span>

namespace rondo {
namespace {

template <class Enum>
std::string_view spelling_of(Enum value, std::span<const std::string_view> names) noexcept {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names[index] : "unknown";
}

// In the largest unit that loses nothing.
std::string text_of(const network_path& path) {
  const auto microseconds = path.round_trip.count();
  const bool is_gigabits = path.bits_per_second >= 1'000'000'000;
  return fmt::format("{}{},{}{}bit/s", microseconds % 1000 == 0 ? microseconds / 1000 : microseconds,
                     microseconds % 1000 == 0 ? "ms" : "us",
                     static_cast<double>(path.bits_per_second) / (is_gigabits ? 1e9 : 1e6), is_gigabits ? 'G' : 'M');
}

}  // namespace

std::string to_string(const network_model& value) {
  if (value.between_sites == value.within_site) return text_of(value.within_site);
  return text_of(value.within_site) + "," + text_of(value.between_sites);
}

std::string_view to_string(transport value) noexcept { return spelling_of(value, detail::transport_names); }
std::string_view to_string(algorithm value) noexcept { return spelling_of(value, detail::algorithm_names); }
std::string_view to_string(launcher value) noexcept { return spelling_of(value, detail::launcher_names); }
std::string_view to_string(quorum value) noexcept { return spelling_of(value, detail::quorum_names); }

options options::from_environment() { return from_environment({}); }

options options::from_environment(options defaults) {
  return detail::read_options(detail::environment::of_process(), std::move(defaults));
}

}  // namespace rondo
