#include "runtime/settings/values.hpp"

#include "runtime/errors/raise.hpp"
#include "runtime/settings/names.hpp"
#include "runtime/settings/units.hpp"
#include "runtime/settings/validate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>

namespace rondo::detail {
namespace {

std::string canonical_word(std::string_view text) {
  std::string word(without_blanks(text));
  for (char& letter : word) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    if (letter == '-') letter = '_';
  }
  return word;
}

std::optional<std::size_t> position_of_word(std::string_view text, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, canonical_word(text));
  if (found == names.end()) return std::nullopt;
  return found - names.begin();
}

std::size_t parse_choice(const variable& setting, std::span<const std::string_view> names) {
  if (const auto position = position_of_word(setting.value, names)) return *position;
  reject_setting(setting, fmt::format("expected one of {}", fmt::join(names, ", ")));
}

template <class Integer>
std::optional<Integer> whole_number_in(std::string_view text) {
  text = without_blanks(text);
  Integer value{};
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), value);
  if (problem != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

struct quantity {
  double number;
  /// Its position among the units.
  std::size_t unit;
};

std::optional<quantity> quantity_in(std::string_view text, std::span<const std::string_view> units) {
  text = without_blanks(text);
  double number = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
  const auto unit = position_of_word({end, text.end()}, units);
  if (problem != std::errc() || !std::isfinite(number) || !unit) return std::nullopt;
  return quantity{number, *unit};
}

using fractional_milliseconds = std::chrono::duration<double, std::milli>;

std::vector<std::string_view> split_at_commas(std::string_view text) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= text.size(); start += parts.back().size() + 1)
    parts.push_back(text.substr(start, text.find(',', start) - start));
  return parts;
}

// `text` is the setting's value, or a part of it.
fractional_milliseconds parse_duration(const variable& setting, std::string_view text,
                                       std::array<std::string_view, 2> likely_units, std::string_view expected) {
  // The micro sign and the Greek letter look the same.
  static constexpr auto units =
      std::to_array<std::string_view>({"us", "\u00b5s", "\u03bcs", "ms", "s", "m", "min", "h", "d"});
  static constexpr std::array unit_milliseconds{1e-3, 1e-3, 1e-3, 1.0, 1e3, 60e3, 60e3, 3600e3, 86400e3};

  // Other libraries disagree on what a bare number means, and a wrong guess is off by a factor of 1000.
  if (const auto bare = quantity_in(text, std::array{std::string_view()}); bare && bare->number > 0) {
    reject_setting(setting, fmt::format("it needs a unit, as in {0}{1} or {0}{2}", without_blanks(text),
                                        likely_units[0], likely_units[1]));
  }
  const std::optional<quantity> time = quantity_in(text, units);
  if (!time) reject_setting(setting, fmt::format("expected {}", expected));
  return fractional_milliseconds(time->number * unit_milliseconds.at(time->unit));
}

// `Gb` and `GB` differ by a factor of 8 and are often confused, so only spellings that say "bit" are taken.
std::optional<double> bits_per_second_in(std::string_view text) {
  static constexpr auto units =
      std::to_array<std::string_view>({"mbit/s", "mbit", "mbps", "gbit/s", "gbit", "gbps", "tbit/s", "tbit", "tbps"});
  const std::optional<quantity> rate = quantity_in(text, units);
  if (!rate) return std::nullopt;
  return rate->number * std::array{1e6, 1e9, 1e12}.at(rate->unit / 3);
}

network_path parse_path(const variable& setting, std::string_view round_trip, std::string_view rate) {
  const fractional_milliseconds time = parse_duration(setting, round_trip, {"ms", "us"}, "a round trip such as 20ms");
  if (time < std::chrono::microseconds(1) || time > max_round_trip)
    reject_setting(setting, "expected a round trip from 1 us to 10 s");
  const std::optional<double> bits = bits_per_second_in(rate);
  if (!bits) reject_setting(setting, "expected a rate in bits, such as 500Mbit/s or 2.5Gbit/s");
  if (*bits < double{min_bits_per_second} || *bits > double{max_bits_per_second})
    reject_setting(setting, "expected a rate from 1 Mbit/s to 100 Tbit/s");
  return {std::chrono::round<std::chrono::microseconds>(time), static_cast<std::uint64_t>(std::llround(*bits))};
}

}  // namespace

std::string_view without_blanks(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return "";
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string_view without_quotes(std::string_view text) {
  const std::string_view bare = without_blanks(text);
  const bool is_quoted = bare.size() >= 2 && bare.front() == bare.back() && (bare[0] == '"' || bare[0] == '\'');
  return is_quoted ? bare.substr(1, bare.size() - 2) : text;
}

void reject_setting(const variable& setting, std::string_view reason) {
  raise(errc::invalid_setting, "{}=\"{}\" is invalid: {}", setting.name, setting.value, reason);
}

int parse_integer(const variable& setting, int least, int greatest) {
  const std::optional<int> value = whole_number_in<int>(setting.value);
  if (value && *value >= least && *value <= greatest) return *value;
  reject_setting(setting, fmt::format("expected a whole number from {} to {}", least, greatest));
}

bool parse_boolean(const variable& setting) {
  static constexpr auto names = std::to_array<std::string_view>({"0", "1", "false", "true", "no", "yes", "off", "on"});
  return parse_choice(setting, names) % 2 == 1;
}

std::chrono::milliseconds parse_timeout(const variable& setting) {
  const fractional_milliseconds time =
      parse_duration(setting, setting.value, {"s", "ms"}, "a positive duration, such as 500ms, 30s, 5min, 1.5h or 2d");
  if (time.count() < 1 || time > max_timeout) reject_setting(setting, "expected a duration from 1 ms to 100 years");
  return std::chrono::milliseconds(std::llround(time.count()));
}

std::optional<std::chrono::microseconds> parse_spin(const variable& setting) {
  const std::string word = canonical_word(setting.value);
  if (word == "auto") return std::nullopt;
  if (word == "0") return std::chrono::microseconds::zero();
  const fractional_milliseconds time =
      parse_duration(setting, setting.value, {"us", "ms"}, "auto, 0, or a duration such as 50us or 2ms");
  if (time.count() < 0 || time > max_timeout) reject_setting(setting, "expected a duration from 0 to 100 years");
  return std::chrono::round<std::chrono::microseconds>(time);
}

// `KB` is 1024 bytes too, as in other libraries' settings for memory.
std::size_t parse_bytes(const variable& setting, std::size_t greatest) {
  static constexpr auto units = std::to_array<std::string_view>(
      {"", "b", "bytes", "k", "kb", "kib", "m", "mb", "mib", "g", "gb", "gib", "t", "tb", "tib"});
  const std::optional<quantity> size = quantity_in(setting.value, units);
  if (!size) reject_setting(setting, "expected a size such as 8192, 64KiB or 1.5MiB");
  const double bytes = std::ldexp(size->number, 10 * static_cast<int>(size->unit / 3));
  if (bytes < 0 || bytes > static_cast<double>(greatest))
    reject_setting(setting, "expected a size from 0 to " + format_bytes(greatest));
  if (size->unit < 3 && bytes != std::floor(bytes))
    reject_setting(setting, "expected a whole number of bytes, or a unit");
  return static_cast<std::size_t>(bytes);
}

int parse_streams(const variable& setting) {
  if (canonical_word(setting.value) == "auto") return 0;
  const std::optional<int> count = whole_number_in<int>(setting.value);
  if (count && *count >= 1 && *count <= max_streams) return *count;
  reject_setting(setting, fmt::format("expected auto, or a whole number from 1 to {}", max_streams));
}

network_model parse_network(const variable& setting) {
  const std::vector<std::string_view> parts = split_at_commas(setting.value);
  if (parts.size() == 2) return {parse_path(setting, parts[0], parts[1])};
  if (parts.size() == 4) return {parse_path(setting, parts[0], parts[1]), parse_path(setting, parts[2], parts[3])};
  reject_setting(setting,
                 "expected a round trip and a rate, as in 200us,10Gbit/s, and perhaps two more for between sites");
}

port_range parse_port_range(const variable& setting) {
  const std::size_t dash = setting.value.find('-');
  const auto first = whole_number_in<std::uint16_t>(setting.value.substr(0, dash));
  const auto last =
      dash == std::string_view::npos ? first : whole_number_in<std::uint16_t>(setting.value.substr(dash + 1));
  if (first && last && *first <= *last && (*first > 0 || *last == 0)) return {*first, *last};
  reject_setting(setting, "expected a port up to 65535, a rising range such as 29500-29599, or 0 for any port");
}

std::vector<transport> parse_transports(const variable& setting) {
  std::vector<transport> transports;
  for (const std::string_view name : split_at_commas(setting.value)) {
    const auto position = position_of_word(name, transport_names);
    if (!position) {
      reject_setting(setting,
                     fmt::format("expected some of {}, separated by commas", fmt::join(transport_names, ", ")));
    }
    const auto next = static_cast<transport>(*position);
    if (std::ranges::count(transports, next) > 0)
      reject_setting(setting, fmt::format("{} is listed twice", to_string(next)));
    transports.push_back(next);
  }
  return transports;
}

algorithm parse_algorithm(const variable& setting) {
  return static_cast<algorithm>(parse_choice(setting, algorithm_names));
}

quorum parse_quorum(const variable& setting) { return static_cast<quorum>(parse_choice(setting, quorum_names)); }

address_family parse_family(const variable& setting) {
  using enum address_family;
  static constexpr auto names = std::to_array<std::string_view>({"auto", "any", "ipv4", "ipv6", "af_inet", "af_inet6"});
  static constexpr std::array families{any, any, ipv4, ipv6, ipv4, ipv6};
  return families.at(parse_choice(setting, names));
}

log_level parse_log_level(const variable& setting) {
  // spdlog takes both spellings of these two.
  const std::string word = canonical_word(setting.value);
  if (word == "warning") return log_level::warn;
  if (word == "err") return log_level::error;
  return static_cast<log_level>(parse_choice(setting, log_level_names));
}

}  // namespace rondo::detail
