#pragma once

#include <rondo/abort_flag.hpp>
#include <rondo/address.hpp>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rondo {

/// What a connection is for. The values travel in the handshake, so they never change.
enum class socket_type : std::uint8_t { unknown, bootstrap, proxy, net_socket, net_ib };

/// docs/sockets.md draws how these follow each other.
enum class socket_state : std::uint8_t {
  none,
  initialized,
  accepting,
  accepted,
  connecting,
  connect_polling,
  connected,
  ready,
  closed,
  error,
};

/// The enumerator's name.
std::string_view to_string(socket_type value) noexcept;
/// The enumerator's name.
std::string_view to_string(socket_state value) noexcept;

/// What a socket proves to its peer, and how patiently it connects.
struct socket_options {
  /// A listener ignores connections that bring another.
  std::uint64_t magic = 0x8952'4f4e'444f'0d0a;
  /// A listener takes only its own type, or every type if its own is `unknown`.
  socket_type type = socket_type::unknown;
  /// Both sides prove that they know it, without sending it.
  std::string secret;
  /// Setting it fails the socket, and those that it accepted.
  std::optional<rondo::abort_flag> abort_flag;

  /// The deadline of a whole connect, with its retries and its handshake. `max()` means none.
  std::chrono::milliseconds timeout = std::chrono::minutes(5);
  /// Further attempts after a connection was refused, or ended during the handshake.
  int refused_retries = 200;
  /// Further attempts after the kernel gave up on reaching the host.
  int timed_out_retries = 3;
  /// The pause before the first retry. It doubles each time, up to `max_backoff`.
  std::chrono::milliseconds initial_backoff{1};
  /// The longest pause between retries.
  std::chrono::milliseconds max_backoff{100};

  /// The local address that a connect leaves from. Empty lets the kernel choose.
  rondo::address source;

  /// Puts all that follows the handshake under TLS 1.3, with a key derived from the secret. Both sides must agree.
  bool encrypt = false;
};

}  // namespace rondo
