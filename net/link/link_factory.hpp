#pragma once

#include <rondo/socket.hpp>

#include "net/bootstrap/member.hpp"
#include "net/link/link.hpp"

#include <boost/asio/awaitable.hpp>

#include <functional>

namespace rondo::detail {

/// Makes the links of one transport, for one communicator. Every link begins as a socket: the mesh dials that, has the
/// two ends agree on the transport, and then gives it to their factories. It is used on the switchboard's strand.
class link_factory {
 public:
  using opening = asio::awaitable<std::unique_ptr<link>>;

  /// The caller's side of a link that is about to be dialled.
  struct attempt {
    socket_type over;
    /// The caller must keep this function alive until the coroutine that it returns has ended.
    std::function<opening(socket)> set_up;
  };

  link_factory() = default;
  link_factory(const link_factory&) = delete;
  link_factory& operator=(const link_factory&) = delete;
  virtual ~link_factory() = default;

  virtual transport kind() const noexcept = 0;

  /// Why there is no point in dialling `peer`, if that is known. It has a code only if something went wrong.
  virtual std::optional<failure> obstacle(const member& peer) const = 0;
  /// Does what can be done without the peer, so that a failure there bothers nobody.
  virtual attempt dial() = 0;
  virtual opening answer(socket caller) = 0;
  /// The same two for a link that is being mended, so that what is known of the network may be out of date.
  virtual attempt dial_again() { return dial(); }
  virtual opening answer_again(socket caller) { return answer(std::move(caller)); }

  /// A link to `peer` could not be made; `was_asked` if this end had come as far as asking for it. Returns true if the
  /// peer knows that too, so that the two can go on to another transport.
  virtual bool note_failure(int /*rank*/, const member& /*peer*/, const failure& /*cause*/, bool /*was_asked*/) {
    return false;
  }
};

/// The obstacle to a transport that needs a Unix socket.
inline std::optional<failure> unless_on_one_host(const member& self, const member& peer) {
  if (peer.host_key == self.host_key) return std::nullopt;
  return failure{{},
                 peer.machine == self.machine && !self.site.empty() && peer.site != self.site
                     ? "the peer has another RONDO_SITE"
                     : "the peer is on another host, or in another network namespace"};
}

}  // namespace rondo::detail
