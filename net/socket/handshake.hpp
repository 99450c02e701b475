#pragma once

#include <rondo/error.hpp>
#include <rondo/socket_options.hpp>

#include "net/crypto/hmac.hpp"

#include <boost/endian/arithmetic.hpp>

namespace rondo::detail {

/// What one side brings to a handshake.
struct handshake_terms {
  std::uint64_t magic = 0;
  std::uint32_t version = 0;
  socket_type type = socket_type::unknown;
  std::string secret;
  bool encrypts = false;
};

enum class protection : std::uint8_t { none, secret, secret_and_tls };

/// Each side's first message. Its size and its first two fields are the same in every version.
struct socket_hello {
  boost::endian::big_uint64_t magic;
  boost::endian::big_uint32_t version;
  socket_type type;
  detail::protection protection;
  std::array<std::byte, 18> nonce;
};
static_assert(sizeof(socket_hello) == 32);

/// One side of the handshake, without I/O: the connector's hello, the listener's, the connector's proof, the
/// listener's. A stranger gets no answer, and only a connector that has proved the secret gets a proof to guess it
/// from.
class handshake {
 public:
  enum class role : std::uint8_t { connector, listener };
  enum class verdict : std::uint8_t { pending, agreed, stranger, rejected };

  /// `terms` must outlive it.
  handshake(role side, const handshake_terms& terms);

  /// What to send next. It goes before anything else is received, and before the verdict is acted on.
  std::span<const std::byte> to_send() const noexcept;
  void sent(std::size_t count) noexcept { sent_ += count; }
  /// Where the next bytes go. It never reaches past the handshake.
  std::span<std::byte> to_receive() noexcept;
  void received(std::size_t count);

  verdict result() const noexcept { return verdict_; }
  bool has_peer_hello() const noexcept { return received_ >= sizeof(socket_hello); }
  socket_type peer_type() const noexcept { return theirs_.hello.type; }
  role side() const noexcept { return side_; }
  /// Once all is said, if the two have agreed on TLS: a key for this connection alone.
  std::optional<hmac_digest> tls_key() const;
  /// Why the verdict is `stranger` or `rejected`.
  failure diagnose(std::string_view peer) const;

 private:
  struct messages {
    socket_hello hello;
    hmac_digest proof;
  };

  void prepare_hello();
  void judge_hello();
  void judge_proof();
  std::optional<errc> disagreement() const noexcept;
  hmac_digest proof_by(role prover) const { return sign(static_cast<std::uint8_t>(prover)); }
  hmac_digest sign(std::uint8_t purpose) const;

  role side_;
  const handshake_terms* terms_;
  messages ours_{};
  messages theirs_{};
  std::size_t sendable_ = 0;
  std::size_t sent_ = 0;
  std::size_t received_ = 0;
  bool is_proved_ = false;
  verdict verdict_ = verdict::pending;
};

}  // namespace rondo::detail
