#pragma once

#include "net/socket/tls_session.hpp"

#include <string_view>

namespace rondo::detail {

/// A connected socket, in plain text or under TLS. No call blocks.
///
/// A call moves bytes or reports a problem, never both. After a problem, every call in that direction repeats it.
class byte_stream {
 public:
  byte_stream() = default;
  byte_stream(descriptor connection) noexcept : connection_(std::move(connection)) {}

  int get() const noexcept { return connection_.get(); }
  explicit operator bool() const noexcept { return static_cast<bool>(connection_); }

  /// Begins or continues TLS's handshake, and returns the `errno` that ended it, or 0.
  int encrypt(bool is_client, const hmac_digest& key);
  bool is_shaking_hands() const noexcept { return tls_ && !tls_->is_established(); }

  /// Sends from `first`, and then from `second`. What it does not take must be offered again, unchanged.
  moved_bytes send(std::span<const std::byte> first, std::span<const std::byte> second = {}) noexcept;
  /// Fills `first`, and then perhaps `second`.
  moved_bytes receive(std::span<std::byte> first, std::span<std::byte> second = {}) noexcept;
  /// Whether `receive` would find something that the descriptor does not announce.
  bool has_input() const noexcept { return tls_ && tls_->has_input(); }
  /// Whether `receive` has come to an orderly end, rather than to an error.
  bool has_ended() const noexcept { return receive_problem_ == EPIPE && send_problem_ == 0; }

  /// Only for one that is not encrypted.
  descriptor take_descriptor() noexcept { return std::move(connection_); }

 private:
  descriptor connection_;
  std::unique_ptr<tls_session> tls_;
  int send_problem_ = 0;
  int receive_problem_ = 0;
};

/// Throws for a `problem` that a `byte_stream` has reported during `action`.
[[noreturn]] void raise_transfer(std::string_view action, int problem);

}  // namespace rondo::detail
