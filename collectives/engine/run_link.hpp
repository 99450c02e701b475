#pragma once

#include "collectives/engine/operation.hpp"
#include "collectives/plan/schedule_cursor.hpp"

namespace rondo::detail {

/// A run's way to one peer, which looks like a link of its own. `run` is the run's number.
/// A call that fails to get on sees to it that the run is advanced again when that is worth while.
class run_link {
 public:
  /// A send that has begun, and the queue in which it stands.
  struct sender {
    std::uint64_t run;
    schedule_cursor* cursor;
    std::size_t queue;
  };

  run_link(const run_link&) = delete;
  run_link& operator=(const run_link&) = delete;

  /// A run that is beginning will send here, until it calls `end_sending`.
  virtual void begin_sending(std::uint64_t /*run*/) noexcept {}
  virtual void end_sending(std::uint64_t /*run*/) noexcept {}
  virtual bool try_send(std::uint64_t run, signature call, std::span<const std::byte> payload, lending mode,
                        memory kind) = 0;
  /// Follows a send that has been accepted, and completes it in its cursor once its payload may change.
  virtual void follow(const sender& begun) = 0;

  /// As those of `link`, for the next message of `run`. After a `peek` that finds one, call `borrow` or `receive`.
  virtual const envelope* peek(std::uint64_t run) = 0;
  virtual const std::byte* borrow(std::uint64_t run, memory kind) = 0;
  virtual bool receive(std::uint64_t run, std::byte* destination) = 0;
  virtual void release(std::uint64_t run) = 0;
  /// `run` will not take its next message for now.
  virtual void stop_waiting(std::uint64_t /*run*/) noexcept {}

 protected:
  run_link() = default;
  ~run_link() = default;
};

/// A run's ways to all its peers.
class run_links {
 public:
  virtual run_link& link_to(int peer) = 0;

 protected:
  run_links() = default;
  run_links(const run_links&) = default;
  run_links& operator=(const run_links&) = default;
  ~run_links() = default;
};

}  // namespace rondo::detail
