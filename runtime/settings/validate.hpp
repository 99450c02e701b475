#pragma once

#include <rondo/options.hpp>

namespace rondo::detail {

inline constexpr int max_ranks = 4096;

/// Far enough from the limit of a count of nanoseconds that adding it to a clock cannot overflow.
inline constexpr std::chrono::milliseconds max_timeout = std::chrono::years(100);

inline constexpr int max_streams = 16;
inline constexpr int max_pkey_index = 65535;
inline constexpr std::size_t max_eager_limit = std::size_t{16} << 20U;
inline constexpr std::size_t max_message_limit = std::size_t{1} << 48U;
inline constexpr std::size_t longest_site_name = 255;

inline constexpr std::chrono::microseconds max_round_trip = std::chrono::seconds(10);
inline constexpr std::uint64_t min_bits_per_second = 1'000'000;
inline constexpr std::uint64_t max_bits_per_second = 100'000'000'000'000;
bool is_within_limits(const network_model& network) noexcept;

/// Throws `errc::invalid_setting` unless a rank could join with these.
void validate(const options& settings);

}  // namespace rondo::detail
