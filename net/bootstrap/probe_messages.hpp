#pragma once

#include "net/bootstrap/member.hpp"

namespace rondo::detail {

/// The root asks a joining rank to measure the path from `target`.
struct probe_order {
  member target;
  bool measures_rate = false;
  /// How long to wait for the target to answer.
  std::uint32_t patience_ms = 0;

  static void fields(auto& self, auto& wire) { wire(self.target, self.measures_rate, self.patience_ms); }
};

/// Each is 0 if it was not asked for, or could not be measured.
struct probe_result {
  std::uint32_t round_trip_us = 0;
  std::uint64_t bits_per_second = 0;
  /// The rate of this rank's fastest RDMA port, if it would use that before TCP.
  std::uint64_t rdma_bits_per_second = 0;

  static void fields(auto& self, auto& wire) {
    wire(self.round_trip_us, self.bits_per_second, self.rdma_bits_per_second);
  }
};

}  // namespace rondo::detail
