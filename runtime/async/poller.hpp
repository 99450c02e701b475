#pragma once

#include "runtime/async/io_core.hpp"
#include "runtime/async/spin_policy.hpp"
#include "runtime/os/clock.hpp"

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

#include <atomic>
#include <map>

namespace rondo::detail {

class poller_service;

/// A random number that is the same for all who share the executor's context.
std::uint64_t context_identity(const asio::any_io_executor& executor);

/// Drives a state machine that has to be polled, as a polite guest on an `io_context`: in short turns, spinning only
/// while an answer seems near, and otherwise asleep in the reactor. While it lives, `run()` does not return.
/// Its client serialises all calls to it.
class poller {
 public:
  /// `interrupted` ends the turn as `finished` does, but nothing has moved, so the wait goes on.
  enum class activity : std::uint8_t { stalled, interrupted, moved, finished };
  enum class advice : std::uint8_t { go_on, sleep };
  enum class event : std::uint8_t { turn, data, control };
  enum class direction : std::uint8_t { read, write };

  class client {
   public:
    client(const client&) = delete;
    client& operator=(const client&) = delete;
    /// Called from a handler.
    virtual void wake(event cause) = 0;

   protected:
    client() = default;
    ~client() = default;
  };

  poller(const asio::any_io_executor& executor, std::weak_ptr<client> owner,
         std::optional<spin_policy::duration> fixed_spin, contention rivals);
  poller(const poller&) = delete;
  poller& operator=(const poller&) = delete;
  ~poller();

  /// Calls `poll(now)` until it has finished something, has stalled for too long, or has had its turn.
  template <class Poll>
  advice take_turn(time_point now, Poll poll) {
    const time_point turn_ends = now + longest_turn;
    for (;;) {
      const activity result = poll(now);
      if (result == activity::interrupted) return has_spun_enough(now) ? advice::sleep : advice::go_on;
      if (result != activity::stalled) end_wait(now);
      if (result == activity::finished) return advice::go_on;
      if (result == activity::stalled) {
        if (has_spun_enough(now)) return advice::sleep;
        if (!pause(now)) return advice::go_on;
      }
      now = clock::now();
      if (now >= turn_ends) return advice::go_on;
    }
  }

  /// For a call that polls a few times before it takes a turn, which costs more to set up than those polls. Pauses
  /// between two of them, or returns false if it is time for the turn.
  bool wait_briefly(int earlier_waits) noexcept;

  /// Posts `event::turn`, unless one is posted already. The client answers it with `begin_turn`.
  void request_turn();
  void begin_turn() noexcept;

  /// Wakes the client with `cause` once the descriptor is ready. Asking again before then does nothing.
  void watch(int file, direction way, event cause);
  /// Must come before the descriptor is closed.
  void forget(int file) noexcept;

  /// Wakes the client with `event::control` at `when`, or earlier.
  void set_alarm(time_point when) {
    if (when < alarm_->set_for.load(std::memory_order_relaxed)) restart_alarm(when);
  }

 private:
  static constexpr auto longest_turn = std::chrono::microseconds(50);

  struct watched {
    asio::posix::stream_descriptor file;
    std::array<std::atomic<bool>, 2> armed{};
  };
  struct alarm {
    asio::steady_timer timer;
    std::atomic<time_point> set_for = never;
  };

  bool has_spun_enough(time_point now) noexcept;
  void end_wait(time_point now) noexcept {
    if (now < std::exchange(spin_ends_, time_point()) && !has_slept_) spin_.paid();
  }
  /// False if the thread should go back to the `io_context` instead.
  bool pause(time_point now) noexcept;
  void yield_core(time_point now) noexcept;
  void restart_alarm(time_point when);

  asio::any_io_executor executor_;
  asio::any_io_executor work_;
  poller_service& service_;
  std::weak_ptr<client> client_;
  contention rivals_;
  spin_policy spin_;
  bool turn_posted_ = false;
  /// When the present wait stops spinning. Zero between waits.
  time_point spin_ends_;
  bool has_slept_ = false;
  time_point core_is_contested_until_;
  std::map<int, std::shared_ptr<watched>> watches_;
  std::shared_ptr<alarm> alarm_;
};

}  // namespace rondo::detail
