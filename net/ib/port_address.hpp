#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace rondo::detail {

/// What a peer needs to know of a port, to choose it and to reach it.
struct port_address {
  std::string adapter;
  std::uint8_t number = 0;
  bool is_roce = false;
  bool needs_global_route = false;
  /// An `ibv_mtu`.
  std::uint8_t mtu = 0;
  std::uint16_t lid = 0;
  std::array<std::uint8_t, 16> gid{};
  /// How many of the GID's leading bits name its IP subnet. 0 if that is not known.
  std::uint8_t prefix_length = 0;
  std::uint16_t pkey = 0;
  std::uint64_t bits_per_second = 0;
  std::uint32_t longest_write = 0;

  /// `rxe0 port 1`.
  std::string name() const { return adapter + " port " + std::to_string(number); }

  friend auto operator<=>(const port_address&, const port_address&) = default;
  static void fields(auto& self, auto& wire) {
    wire(self.adapter, self.number, self.is_roce, self.needs_global_route, self.mtu, self.lid, self.gid,
         self.prefix_length, self.pkey, self.bits_per_second, self.longest_write);
  }
};

inline int mtu_bytes(int mtu) noexcept { return 128 << mtu; }

}  // namespace rondo::detail
