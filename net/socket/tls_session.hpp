#pragma once

#include "net/crypto/hmac.hpp"
#include "net/socket/system_calls.hpp"

#include <openssl/types.h>

#include <memory>

namespace rondo::detail {

/// TLS 1.3 on a non-blocking socket that it does not own. Both ends prove a shared key instead of showing certificates,
/// and add a Diffie-Hellman exchange, so that whoever learns the key later cannot read what was sent.
///
/// Its calls report `altered` if a record fails its check.
class tls_session {
 public:
  static constexpr int altered = EBADMSG;

  /// The sending key changes after `records_per_key`. RFC 8446 allows AES-GCM about three times the default.
  tls_session(int connection, bool is_client, const hmac_digest& key, std::uint32_t records_per_key = 1U << 23U);
  tls_session(const tls_session&) = delete;
  tls_session& operator=(const tls_session&) = delete;
  ~tls_session() = default;

  /// Goes as far as it can, and returns an `errno` or 0. It only ever waits for input.
  int shake_hands() noexcept;
  bool is_established() const noexcept { return is_established_; }

  /// Bytes count as sent once the kernel has their whole record. Those that do not must be offered again, unchanged.
  /// `more_follows` lets the kernel wait for them before it sends a packet.
  moved_bytes send(std::span<const std::byte> data, bool more_follows) noexcept;
  moved_bytes receive(std::span<std::byte> buffer) noexcept;
  /// Whether it holds input that the socket no longer announces.
  bool has_input() const noexcept;

 private:
  struct callbacks;

  int problem_after(int result) noexcept;

  int connection_;
  hmac_digest key_;
  std::uint32_t records_per_key_;
  std::unique_ptr<SSL, void (*)(SSL*)> tls_;
  bool is_established_ = false;
  bool more_follows_ = false;
  /// What the socket last reported. OpenSSL is only told to try again, so a failed send leaves the input readable.
  int socket_problem_ = 0;
  std::uint64_t records_sent_ = 0;
};

}  // namespace rondo::detail
