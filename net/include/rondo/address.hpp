#pragma once

#include <rondo/options.hpp>

#include <sys/socket.h>

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

namespace rondo {

/// Where a socket listens or connects: an IPv4 or IPv6 address with a port, or the name of a Unix socket.
class address {
 public:
  /// An empty address, whose family is `any`.
  address() = default;
  /// Copies what a system call returned. An IPv4 address that is mapped into IPv6 becomes plain IPv4.
  address(const sockaddr* native, socklen_t size);

  /// Reads `1.2.3.4:5`, `[fe80::1%eth0]:5`, `unix:/path` or `unix:@abstract`, and throws `error` for anything else.
  /// A missing port is 0. Host names are for `async_resolve`.
  static address parse(std::string_view text);
  /// A Unix socket: `@name` in the abstract namespace, or else a path.
  static address local(std::string_view abstract_or_path);
  /// The wildcard. For the family `any` it is `[::]`, which takes IPv4 too, or `0.0.0.0` on a kernel without IPv6.
  static address any(address_family family, std::uint16_t port = 0);
  /// `[::1]` for IPv6, and otherwise `127.0.0.1`.
  static address loopback(address_family family, std::uint16_t port = 0);

  /// Whether it was default-constructed.
  bool empty() const noexcept { return size_ == 0; }
  /// IPv4, IPv6 or `local`.
  address_family family() const noexcept;
  /// 0 for what has no port.
  std::uint16_t port() const noexcept;
  /// A copy with another port.
  address with_port(std::uint16_t port) const noexcept;
  /// The index of the interface that an IPv6 address is tied to, or 0.
  std::uint32_t scope() const noexcept;
  /// A copy with another scope.
  address with_scope(std::uint32_t scope) const noexcept;

  /// Whether only this host can reach it.
  bool is_loopback() const noexcept;
  /// Whether it is valid on one network segment alone.
  bool is_link_local() const noexcept;

  /// The form that `parse` reads.
  std::string to_string() const;

  /// The address as system calls take it.
  const sockaddr* data() const noexcept { return reinterpret_cast<const sockaddr*>(&storage_); }
  /// The bytes at `data()`.
  socklen_t size() const noexcept { return size_; }

  friend bool operator==(const address& left, const address& right) noexcept;
  friend std::ostream& operator<<(std::ostream& out, const address& value);

 private:
  sockaddr_storage storage_{};
  socklen_t size_ = 0;
};

}  // namespace rondo
