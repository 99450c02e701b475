#pragma once

#include "net/socket/connection.hpp"
#include "net/socket/interest.hpp"
#include "net/socket/states.hpp"

#include <list>
#include <variant>

namespace rondo::detail {

/// A listening socket and the handshakes of its visitors, all behind one `epoll` descriptor so that none waits for
/// another. No call blocks, and the caller tells the time.
class listener {
 public:
  /// Connections that have proved nothing yet. More wait in the kernel's backlog, unless one of these can be evicted.
  static constexpr std::size_t max_visitors = 512;
  /// Up to this many silent ones keep their places: they may be honest newcomers whose hello is on its way.
  static constexpr std::size_t tolerated_silent = 256;
  /// One that has said hello is evicted no sooner than this, since its process may just be busy.
  static constexpr std::chrono::seconds patience{60};
  /// How long the backlog is left alone after the descriptors ran out.
  static constexpr std::chrono::milliseconds shortage_pause{100};

  /// How one accept ends. After a failure the listener is as usable as before.
  using result = std::variant<connection, failure>;

  /// `state` and `terms` must outlive it.
  listener(state_tracker& state, const handshake_terms& terms, const address& where);

  /// Does a bounded amount of work. Throws only if the listener itself is broken.
  std::optional<result> advance(time_point now);
  interest awaited() const noexcept;
  int native_handle() const noexcept { return door_.get(); }
  /// For tests.
  std::size_t visitor_count() const noexcept { return visitors_.size(); }

 private:
  struct visitor {
    byte_stream stream;
    address remote;
    handshake greeting;
    time_point arrived;

    bool is_silent() const noexcept { return !greeting.has_peer_hello(); }
  };

  std::optional<result> admit(time_point now);
  std::optional<result> greet(visitor& caller);
  bool make_room(time_point now);
  bool evict_silent();
  byte_stream dismiss(visitor& caller);
  void pause_until(std::optional<time_point> end);
  bool watch(int operation, int number, std::uint32_t events, visitor* caller) noexcept;

  state_tracker& state_;
  const handshake_terms& terms_;
  descriptor door_;
  descriptor events_;
  std::list<visitor> visitors_;  // Oldest first.
  std::optional<time_point> paused_until_;
};

}  // namespace rondo::detail
