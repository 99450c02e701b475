#pragma once

#include <chrono>
#include <cstdint>

namespace rondo::detail {

/// What the kernel has counted on one connection. What it does not count is 0.
struct tcp_status {
  std::chrono::microseconds least_round_trip{};
  std::uint64_t bytes_acknowledged = 0;
  /// For how long it has had bytes that were not acknowledged.
  std::chrono::microseconds busy{};
  /// The rate at which congestion control would let it send now.
  std::uint64_t bytes_per_second = 0;
  std::uint64_t bytes_unsent = 0;
  /// Of every kind, probes and their answers too.
  std::uint32_t packets_received = 0;
  std::uint32_t packets_unacknowledged = 0;
  std::uint32_t probes_unanswered = 0;
  /// The peer has ended its sending side, and this end has not.
  bool is_half_closed = false;
  bool is_closed = false;

  static tcp_status of(int connection) noexcept;
};

}  // namespace rondo::detail
