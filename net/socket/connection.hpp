#pragma once

#include <rondo/address.hpp>

#include "net/socket/byte_stream.hpp"
#include "net/socket/handshake.hpp"

namespace rondo::detail {

/// A stream whose handshake is over.
struct connection {
  byte_stream stream;
  address remote;
  socket_type peer_type = socket_type::unknown;
};

/// Moves a handshake's bytes, and then those of TLS's, until it is over or would block. Returns the `errno` that ended
/// the stream, or 0.
inline int exchange_handshake(byte_stream& stream, handshake& greeting) {
  for (;;) {
    if (const std::optional<hmac_digest> key = greeting.tls_key())
      return stream.encrypt(greeting.side() == handshake::role::connector, *key);
    moved_bytes moved;
    if (greeting.to_send().empty()) {
      moved = stream.receive(greeting.to_receive());
      greeting.received(moved.count);
    } else {
      moved = stream.send(greeting.to_send());
      greeting.sent(moved.count);
    }
    if (moved.count == 0) return moved.problem;
  }
}

}  // namespace rondo::detail
