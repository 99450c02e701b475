#include "net/socket/handshake.hpp"

#include "net/crypto/random.hpp"
#include "runtime/errors/raise.hpp"

#include <cstring>

namespace rondo::detail {

handshake::handshake(role side, const handshake_terms& terms) : side_(side), terms_(&terms) {
  const protection with_secret = terms.encrypts ? protection::secret_and_tls : protection::secret;
  ours_.hello = {terms.magic, terms.version, terms.type, terms.secret.empty() ? protection::none : with_secret};
  if (side == role::connector) prepare_hello();
}

std::span<const std::byte> handshake::to_send() const noexcept {
  return std::as_bytes(std::span(&ours_, 1)).first(sendable_).subspan(sent_);
}

std::span<std::byte> handshake::to_receive() noexcept {
  if (verdict_ != verdict::pending) return {};
  const std::size_t end = has_peer_hello() ? sizeof(messages) : sizeof(socket_hello);
  return std::as_writable_bytes(std::span(&theirs_, 1)).first(end).subspan(received_);
}

void handshake::received(std::size_t count) {
  if (count == 0) return;
  received_ += count;
  if (std::memcmp(&theirs_.hello, &ours_.hello, std::min(received_, sizeof(socket_hello::magic))) != 0) {
    verdict_ = verdict::stranger;
  } else if (received_ == sizeof(socket_hello)) {
    judge_hello();
  } else if (received_ == sizeof(messages)) {
    judge_proof();
  }
}

void handshake::prepare_hello() {
  random_bytes(ours_.hello.nonce);
  sendable_ = sizeof(socket_hello);
}

void handshake::judge_hello() {
  // Also after a disagreement, so that the connector can show both sides.
  if (side_ == role::listener) prepare_hello();
  if (disagreement()) {
    verdict_ = verdict::rejected;
  } else if (side_ == role::connector) {
    ours_.proof = proof_by(role::connector);
    sendable_ = sizeof(messages);
  }
}

void handshake::judge_proof() {
  is_proved_ = same_digest(theirs_.proof, proof_by(side_ == role::listener ? role::connector : role::listener));
  // This is compared only now, since it fails a whole join, which a stranger must not be able to do.
  verdict_ = is_proved_ && ours_.hello.protection == theirs_.hello.protection ? verdict::agreed : verdict::rejected;
  if (side_ == role::listener) {
    // Otherwise zeros go out, which tell the connector that a retry is pointless.
    if (is_proved_) ours_.proof = proof_by(role::listener);
    sendable_ = sizeof(messages);
  }
}

std::optional<errc> handshake::disagreement() const noexcept {
  const socket_hello& ours = ours_.hello;
  const socket_hello& theirs = theirs_.hello;
  if (ours.version != theirs.version) return errc::version_mismatch;
  const socket_type listening = (side_ == role::listener ? ours : theirs).type;
  if (theirs.type > socket_type::net_ib || (listening != socket_type::unknown && ours.type != theirs.type)) {
    return errc::wrong_socket_type;
  }
  if ((ours.protection == protection::none) != (theirs.protection == protection::none))
    return errc::authentication_failed;
  return std::nullopt;
}

std::optional<hmac_digest> handshake::tls_key() const {
  constexpr std::uint8_t neither_role = 2;
  if (verdict_ != verdict::agreed || !terms_->encrypts || !to_send().empty()) return std::nullopt;
  return sign(neither_role);
}

hmac_digest handshake::sign(std::uint8_t purpose) const {
  const bool connects = side_ == role::connector;
  const struct {
    std::uint8_t purpose;
    socket_hello connector;
    socket_hello listener;
  } transcript{purpose, (connects ? ours_ : theirs_).hello, (connects ? theirs_ : ours_).hello};
  static_assert(sizeof transcript == 1 + 2 * sizeof(socket_hello));
  return hmac_sha256(terms_->secret, std::as_bytes(std::span(&transcript, 1)));
}

failure handshake::diagnose(std::string_view peer) const {
  if (verdict_ == verdict::stranger) {
    return make_failure(errc::protocol_error,
                        "{} did not answer with the magic {:#018x}: another program listens there", peer,
                        terms_->magic);
  }
  const std::optional<errc> code = disagreement();
  if (code == errc::version_mismatch) {
    return make_failure(*code, "{} speaks version {} of Rondo's protocol, and this side version {}", peer,
                        theirs_.hello.version.value(), terms_->version);
  }
  if (code == errc::wrong_socket_type) {
    return make_failure(*code, "the socket at {} has the type `{}`, and this one the type `{}`", peer,
                        to_string(peer_type()), to_string(terms_->type));
  }
  if (is_proved_) {
    return make_failure(errc::mismatch, "{} has RONDO_ENCRYPT={:d}, and this side RONDO_ENCRYPT={:d}", peer,
                        !terms_->encrypts, terms_->encrypts);
  }
  if (!code) return make_failure(errc::authentication_failed, "{} and this side have different secrets", peer);
  if (terms_->secret.empty()) return make_failure(*code, "{} has a secret, and this side has none", peer);
  return make_failure(*code, "{} has no secret, and this side has one", peer);
}

}  // namespace rondo::detail
