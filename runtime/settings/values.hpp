#pragma once

#include <rondo/options.hpp>

#include "runtime/settings/environment.hpp"

// Each parser ignores case and surrounding blanks, and throws `errc::invalid_setting` for a bad value.

namespace rondo::detail {

std::string_view without_blanks(std::string_view text);
/// Takes off a pair of quotes, which Docker's `--env-file` leaves in a value, and the blanks around them.
std::string_view without_quotes(std::string_view text);

[[noreturn]] void reject_setting(const variable& setting, std::string_view reason);

int parse_integer(const variable& setting, int least, int greatest);
bool parse_boolean(const variable& setting);
std::chrono::milliseconds parse_timeout(const variable& setting);
std::optional<std::chrono::microseconds> parse_spin(const variable& setting);
std::size_t parse_bytes(const variable& setting, std::size_t greatest);
int parse_streams(const variable& setting);
network_model parse_network(const variable& setting);
port_range parse_port_range(const variable& setting);
std::vector<transport> parse_transports(const variable& setting);
algorithm parse_algorithm(const variable& setting);
quorum parse_quorum(const variable& setting);
address_family parse_family(const variable& setting);
log_level parse_log_level(const variable& setting);

}  // namespace rondo::detail
