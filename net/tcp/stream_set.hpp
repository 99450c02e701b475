#pragma once

#include <rondo/error.hpp>

#include "net/socket/tcp_status.hpp"
#include "net/tcp/stream_link.hpp"

#include <list>
#include <optional>

namespace rondo::detail {

/// One connection of a `stream_set`.
struct stream {
  stream(int index, byte_stream connection) : number(index), wire(std::move(connection)) {}

  bool is_open() const noexcept { return is_greeted && !is_retired; }
  bool takes_messages() const noexcept { return is_open() && !is_slow; }

  int number;
  stream_link wire;
  tcp_status status = tcp_status::of(wire.native_handle());
  tcp_status period_start = status;
  /// The peer has said that it reads this one, so that nothing is lost with a connection that only one end has got.
  bool is_greeted = false;
  /// This end sends nothing more on it.
  bool is_retired = false;
  /// A message would take so long over it that it held up those behind it.
  bool is_slow = false;
  /// Why nothing more comes from it.
  std::optional<failure> end_reason;
  /// The position in the link of the last message that it was given.
  std::uint64_t last_sent = 0;
  /// Whether it had room when it was last asked, and has been given nothing since.
  bool has_room = false;
  /// What the set's epoll instance waits for.
  std::uint32_t watched = 0;
};

/// The connections of one link, as they come and go. The first stays for as long as the link does.
///
/// Both ends begin each further one with an empty message. Either retires it by ending its sending side, whereupon the
/// other does too.
class stream_set {
 public:
  explicit stream_set(byte_stream first);

  auto begin() noexcept { return streams_.begin(); }
  auto end() noexcept { return streams_.end(); }
  stream& first() noexcept { return streams_.front(); }
  /// There is only the first, and no other has broken.
  bool is_single() const noexcept { return streams_.size() == 1 && !breakage_; }
  /// Those that are open.
  int count() const noexcept;

  /// Drops the connection if the process is short of descriptors, which links need more than streams do.
  void add(int number, byte_stream connection) noexcept;
  void retire_from(int number) noexcept;

  /// Reads the next header of each connection that has one, and notes those that have ended.
  void read_headers();
  /// Why the link cannot go on, if one of the connections that carry messages has broken.
  const std::optional<failure>& breakage() const noexcept { return breakage_; }
  /// Sets `has_room`, and attends to greetings and retirements. True if that made it read.
  bool look_for_room();
  /// Closes the retired connections on which nothing is left.
  void close_finished();

  /// `reads` and `sends` say what the link's last attempts found no way to do.
  wakeup prepare_sleep(bool reads, bool sends);
  std::array<int, 2> descriptors() const noexcept { return {streams_.front().wire.native_handle(), epoll_.get()}; }
  bool drain();
  /// As that of `link`.
  link_health check_health(time_point now, clock::duration probe_after);

 private:
  void read_header(stream& from);
  void retire(stream& leaving) noexcept;
  void watch(stream& each, std::uint32_t events);
  /// Calls `act` with each stream on which one of its `events` has happened, passing the events that did.
  template <class Events, class Act>
  void for_each_ready(Events events, Act act);

  /// Stands for all but the first, since a link's descriptors must stay open while it lives.
  descriptor epoll_;
  std::list<stream> streams_;
  std::optional<failure> breakage_;
  bool is_draining_ = false;
};

}  // namespace rondo::detail
