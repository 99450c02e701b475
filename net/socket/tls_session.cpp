#include "net/socket/tls_session.hpp"

#include "net/crypto/openssl_error.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>
#include <cstring>

namespace rondo::detail {

/// What OpenSSL calls. Its own socket BIO would raise SIGPIPE.
struct tls_session::callbacks {
  static int write(BIO* channel, const char* data, int size) {
    auto& self = *static_cast<tls_session*>(::BIO_get_data(channel));
    const std::span bytes = std::as_bytes(std::span(data, size));
    return report(channel, send_some(self.connection_, bytes, self.more_follows_), BIO_FLAGS_WRITE);
  }

  static int read(BIO* channel, char* buffer, int size) {
    auto& self = *static_cast<tls_session*>(::BIO_get_data(channel));
    return report(channel, recv_some(self.connection_, std::as_writable_bytes(std::span(buffer, size))),
                  BIO_FLAGS_READ);
  }

  static int report(BIO* channel, moved_bytes moved, int direction) {
    static_cast<tls_session*>(::BIO_get_data(channel))->socket_problem_ = moved.problem;
    BIO_clear_retry_flags(channel);
    if (moved.count > 0) return static_cast<int>(moved.count);
    ::BIO_set_flags(channel, direction | BIO_FLAGS_SHOULD_RETRY);
    return -1;
  }

  static long control(BIO* /*channel*/, int command, long /*number*/, void* /*pointer*/) {
    return command == BIO_CTRL_FLUSH ? 1 : 0;
  }

  static unsigned find_key(SSL* tls, const char* /*identity*/, unsigned char* key, unsigned room) {
    const hmac_digest& ours = static_cast<tls_session*>(SSL_get_app_data(tls))->key_;
    if (room < ours.size()) return 0;
    std::memcpy(key, ours.data(), ours.size());
    return ours.size();
  }

  static unsigned offer_key(SSL* tls, const char* /*hint*/, char* identity, unsigned identity_room, unsigned char* key,
                            unsigned room) {
    ::OPENSSL_strlcpy(identity, "rondo", identity_room);
    return find_key(tls, identity, key, room);
  }

  // These two are never freed, since connections may outlive `main`.
  static const BIO_METHOD* socket_method() {
    static const BIO_METHOD* const shared = [] {
      BIO_METHOD* const method = ::BIO_meth_new(BIO_TYPE_SOURCE_SINK, "rondo");
      if (method == nullptr) raise_openssl("describe a socket");
      ::BIO_meth_set_write(method, write);
      ::BIO_meth_set_read(method, read);
      ::BIO_meth_set_ctrl(method, control);
      return method;
    }();
    return shared;
  }

  static SSL_CTX* context() {
    static SSL_CTX* const shared = [] {
      SSL_CTX* const made = ::SSL_CTX_new(::TLS_method());
      if (made == nullptr || SSL_CTX_set_min_proto_version(made, TLS1_3_VERSION) != 1 ||
          ::SSL_CTX_set_ciphersuites(made, "TLS_AES_128_GCM_SHA256") != 1) {
        raise_openssl("set up TLS 1.3");
      }
      ::SSL_CTX_clear_options(made, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
      ::SSL_CTX_set_num_tickets(made, 0);
      SSL_CTX_set_mode(made, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
      ::SSL_CTX_set_psk_client_callback(made, offer_key);
      ::SSL_CTX_set_psk_server_callback(made, find_key);
      return made;
    }();
    return shared;
  }
};

tls_session::tls_session(int connection, bool is_client, const hmac_digest& key, std::uint32_t records_per_key)
    : connection_(connection),
      key_(key),
      records_per_key_(records_per_key),
      tls_(::SSL_new(callbacks::context()), ::SSL_free) {
  BIO* const channel = tls_ ? ::BIO_new(callbacks::socket_method()) : nullptr;
  if (channel == nullptr) raise_openssl("begin a TLS session");
  ::BIO_set_data(channel, this);
  ::BIO_set_init(channel, 1);
  ::SSL_set_bio(tls_.get(), channel, channel);
  SSL_set_app_data(tls_.get(), this);
  // No certificate is trusted, so a server cannot show one in place of the key.
  if (is_client) ::SSL_set_verify(tls_.get(), SSL_VERIFY_PEER, nullptr);
  is_client ? ::SSL_set_connect_state(tls_.get()) : ::SSL_set_accept_state(tls_.get());
}

int tls_session::problem_after(int result) noexcept {
  const int reason = ::SSL_get_error(tls_.get(), result);
  if (reason == SSL_ERROR_WANT_READ || reason == SSL_ERROR_WANT_WRITE) return socket_problem_;
  ::ERR_clear_error();
  return altered;
}

int tls_session::shake_hands() noexcept {
  ::ERR_clear_error();
  const int result = ::SSL_do_handshake(tls_.get());
  is_established_ = result == 1;
  return is_established_ ? 0 : problem_after(result);
}

moved_bytes tls_session::send(std::span<const std::byte> data, bool more_follows) noexcept {
  ::ERR_clear_error();
  std::size_t sent = 0;
  while (sent < data.size()) {
    const std::size_t size = std::min<std::size_t>(data.size() - sent, SSL3_RT_MAX_PLAIN_LENGTH);
    more_follows_ = more_follows || sent + size < data.size();
    const int result = ::SSL_write(tls_.get(), data.data() + sent, static_cast<int>(size));
    if (result <= 0) return {sent, problem_after(result)};
    sent += size;
    if (++records_sent_ % records_per_key_ == 0) ::SSL_key_update(tls_.get(), SSL_KEY_UPDATE_NOT_REQUESTED);
  }
  return {sent};
}

moved_bytes tls_session::receive(std::span<std::byte> buffer) noexcept {
  ::ERR_clear_error();
  std::size_t received = 0;
  while (received < buffer.size()) {
    std::size_t count = 0;
    const int result = ::SSL_read_ex(tls_.get(), buffer.data() + received, buffer.size() - received, &count);
    if (result != 1) return {received, problem_after(result)};
    received += count;
  }
  return {received};
}

bool tls_session::has_input() const noexcept { return ::SSL_pending(tls_.get()) > 0; }

}  // namespace rondo::detail
