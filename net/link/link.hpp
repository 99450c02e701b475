#pragma once

#include <rondo/options.hpp>

#include "net/link/shared_path.hpp"
#include "net/socket/byte_stream.hpp"
#include "runtime/os/clock.hpp"

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace rondo::detail {

/// A message takes about this many bytes' worth of time, however small it is, if it costs a system call.
inline constexpr std::size_t min_message_cost = 4096;

/// Each lane between two ranks is a link of its own, so that one kind of traffic never waits behind another.
enum class lane : std::uint8_t {
  collective,
  point_to_point,
  /// On these, two ranks on one host agree on the device memory through which the first two lanes' payloads pass.
  collective_slots,
  point_to_point_slots,
  keyed,
  control,
};
inline constexpr std::size_t lane_count = 6;

constexpr bool carries_data(lane use) noexcept {
  return use == lane::collective || use == lane::point_to_point || use == lane::keyed;
}

inline constexpr std::size_t max_message_size = std::size_t{256} << 10U;

/// What a message says of itself. Links carry it without reading it, unless it ends in eight bytes of 0xfd.
using label = std::array<std::byte, 32>;

struct envelope {
  detail::label label;
  std::uint32_t size;
};

/// Whether the receiver may read a payload where it lies. The send then completes only once it has done so.
enum class lending : bool { forbidden, allowed };

/// What must happen before a link's calls can get any further.
struct wakeup {
  /// It has happened already.
  bool now = false;
  /// Descriptors to wait on, or -1. They stay open for as long as the link lives.
  std::array<int, 2> readable{-1, -1};
  int writable = -1;
};

/// What a link has learnt of its path. Any thread may read it, also after the link has ended. 0 means not known.
struct link_gauges {
  std::atomic<int> streams = 1;
  std::atomic<std::chrono::microseconds> round_trip{};
  std::atomic<std::uint64_t> bytes_per_second = 0;
};

/// What a link can tell of its connections without reading from them.
struct link_health {
  enum class ending : std::uint8_t { none, orderly, abrupt };

  /// For how long the peer's kernel has not answered. A closed window is an answer.
  clock::duration silence{};
  ending end = ending::none;
};

/// An ordered, two-way stream of messages between two ranks, with its own flow control.
///
/// No call blocks. A link is not thread-safe. Once the peer is gone, a call that could never succeed throws
/// `rondo::error`; what the peer had sent can still be read.
class link {
 public:
  link() = default;
  link(const link&) = delete;
  link& operator=(const link&) = delete;
  /// The peer sees the link end. No buffer is touched afterwards, by this rank or on its behalf.
  virtual ~link() = default;

  virtual transport kind() const noexcept = 0;
  /// For people: what it runs on, if there is more to say than its kind.
  virtual std::string describe() const { return {}; }
  /// Null if it measures nothing.
  virtual std::shared_ptr<const link_gauges> gauges() const { return nullptr; }

  /// At both ends of a link between hosts, before it is used.
  virtual void set_path(const std::shared_ptr<shared_path>& /*path*/) {}
  /// Lets the end that dialled a link ask for more connections, if it can use any. It calls `dial` with a number for
  /// each, from 1 up, and gets it through `add_stream`, or never. They are dealt to `cards` cards in turn.
  virtual void allow_streams(int /*cards*/, const std::function<void(int number)>& /*dial*/) {}
  /// At both ends. It may drop the connection, which does no harm.
  virtual void add_stream(int /*number*/, byte_stream /*connection*/) {}

  /// Accepts a message, or returns false if there is no room. The payload must stay as it is until the send completes.
  virtual bool try_send(const label& head, std::span<const std::byte> payload, lending mode) = 0;

  /// The same for a message that a close need not deliver.
  virtual bool try_send_optional(const label& head, std::span<const std::byte> payload) {
    return try_send(head, payload, lending::forbidden);
  }

  /// Pushes accepted sends on, and returns how many are not yet complete. They complete in order. One that was not
  /// lent completes, at the latest, when the peer calls `borrow` for it. After that the peer needs nothing from us.
  virtual std::size_t unfinished_sends() = 0;

  /// The envelope of the next message, or null if it has not arrived. It is valid until the message is consumed.
  virtual const envelope* peek() = 0;

  /// After `peek`: moves the payload to `destination` and consumes the message. Until it returns true, call nothing
  /// else that receives, and pass the same destination. To abandon the message, pass another: the link
  /// then no longer writes to the first, and neither has the whole payload.
  virtual bool receive(std::byte* destination) = 0;

  /// After `peek`: the payload where it lies, or null until all of it is there. `release` or `receive` consumes it.
  /// Any other call may move it.
  virtual const std::byte* borrow() = 0;

  /// Consumes a borrowed message. Throws if the sender took the bytes back while they were being read.
  virtual void release() = 0;

  /// Asks to be woken when the calls that last found nothing to do would find something.
  virtual wakeup prepare_sleep() = 0;

  /// All that `prepare_sleep` may ever name, or -1.
  virtual std::array<int, 2> descriptors() const noexcept = 0;

  /// Ends the sending side and discards input. True once closing can no longer lose what was sent.
  virtual bool drain() = 0;

  // The rest is for a link that carries a `resumable_link`.

  /// Silence is measured from call to call. After `probe_after` of it, this sends something for the peer to answer.
  virtual link_health check_health(time_point /*now*/, clock::duration /*probe_after*/) { return {}; }
  /// Whether the peer's kernel, or its adapter, has all that was sent.
  virtual bool is_delivered() { return true; }
  /// Whether a send completes only once it lies in the peer's memory, from which it can be read even after a break.
  virtual bool completes_on_delivery() const noexcept { return false; }
  /// When this link is destroyed, the peer sees it break rather than end. If `completes_on_delivery`, nothing more is
  /// delivered to it from now on.
  virtual void abandon() noexcept {}
};

}  // namespace rondo::detail
