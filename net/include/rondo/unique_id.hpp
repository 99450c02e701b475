#pragma once

#include <rondo/options.hpp>

#include <array>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace rondo {

namespace detail {
class descriptor;
}

/// All that a rank needs to find its job: where rank 0 will listen, and a random secret. Make one on rank 0's host, and
/// pass it to every rank by any means that others cannot read.
class unique_id {
 public:
  /// As large as NCCL's id.
  using bytes = std::array<std::byte, 128>;

  /// Reserves a port until the last copy is destroyed; rank 0 can take it from any process of this host. Of `settings`
  /// it reads `port`, `advertise`, `socket_ifname` and `socket_family`.
  static unique_id create(const options& settings = {});

  /// One word of text, which holds the secret.
  std::string to_string() const;
  /// Ignores blanks around `text`. Throws `error` if it is not an id.
  static unique_id parse(std::string_view text);

  /// Keeps the best addresses that fit. Throws `error` if none does, as with a very long advertised name.
  bytes to_bytes() const;
  /// Throws `error` if they are not an id.
  static unique_id from_bytes(const bytes& packed);

  /// `base` with its `rank`, `size`, `root` and `secret` replaced.
  options options_for(int rank, int size, options base = {}) const;

  friend bool operator==(const unique_id& left, const unique_id& right) noexcept {
    return left.root_ == right.root_ && left.secret_ == right.secret_;
  }

 private:
  unique_id(std::string root, std::string secret) : root_(std::move(root)), secret_(std::move(secret)) {}

  std::string root_;
  std::string secret_;
  std::shared_ptr<const detail::descriptor> reservation_;
};

}  // namespace rondo
