#pragma once

#include <rondo/address.hpp>

#include <vector>

namespace rondo::detail {

/// What `RONDO_ROOT` says.
struct root_address {
  /// Each is `host:port`.
  std::vector<std::string> names;
  std::uint16_t port = 0;
  /// Not empty if the job stays on loopback.
  address loopback;
};

/// Also takes `tcp://host:port`, and quotes around any part. Throws `invalid_setting`.
root_address parse_root(std::string_view text, address_family family);

}  // namespace rondo::detail
