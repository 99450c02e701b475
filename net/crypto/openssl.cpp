#include "net/crypto/hmac.hpp"
#include "net/crypto/openssl_error.hpp"
#include "net/crypto/random.hpp"
#include "runtime/errors/raise.hpp"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

namespace rondo::detail {

void raise_openssl(std::string_view action) {
  const char* const reason = ::ERR_reason_error_string(::ERR_get_error());
  raise(errc::system_call_failed, "OpenSSL could not {}: {}", action, reason ? reason : "it gave no reason");
}

void random_bytes(std::span<std::byte> target) {
  if (::RAND_bytes(reinterpret_cast<unsigned char*>(target.data()), static_cast<int>(target.size())) != 1) {
    raise_openssl("make random bytes");
  }
}

hmac_digest hmac_sha256(std::string_view key, std::span<const std::byte> message) {
  hmac_digest digest;
  // To OpenSSL a null key is a missing one, not an empty one.
  if (!::HMAC(::EVP_sha256(), key.empty() ? "" : key.data(), static_cast<int>(key.size()),
              reinterpret_cast<const unsigned char*>(message.data()), message.size(),
              reinterpret_cast<unsigned char*>(digest.data()), nullptr)) {
    raise_openssl("compute an HMAC");
  }
  return digest;
}

bool same_digest(const hmac_digest& left, const hmac_digest& right) noexcept {
  return ::CRYPTO_memcmp(left.data(), right.data(), left.size()) == 0;
}

}  // namespace rondo::detail
