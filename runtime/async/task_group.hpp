#pragma once

#include "runtime/async/io_core.hpp"
#include "runtime/os/clock.hpp"

#include <boost/asio/awaitable.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/steady_timer.hpp>

#include <list>

namespace rondo::detail {

/// Coroutines on one strand that end together. Each must own what it uses, since it outlives its cancellation a little.
/// Use it from that strand only.
class task_group {
 public:
  explicit task_group(asio::any_io_executor strand) : strand_(std::move(strand)) {}
  task_group(const task_group&) = delete;
  task_group& operator=(const task_group&) = delete;

  /// What `task` throws is dropped, so it must report its own failures.
  void spawn(asio::awaitable<void> task);
  void cancel();
  const asio::any_io_executor& strand() const noexcept { return strand_; }

 private:
  using signals = std::list<asio::cancellation_signal>;

  asio::any_io_executor strand_;
  std::shared_ptr<signals> running_ = std::make_shared<signals>();
};

/// Cancels a coroutine's own group when the coroutine ends, however it does.
class scoped_task_group : public task_group {
 public:
  using task_group::task_group;
  scoped_task_group(const scoped_task_group&) = delete;
  scoped_task_group& operator=(const scoped_task_group&) = delete;
  ~scoped_task_group();
};

/// Lets one coroutine wait for another on the same strand.
class strand_event {
 public:
  explicit strand_event(const asio::any_io_executor& strand) : timer_(strand) {}

  void notify() { timer_.cancel(); }
  /// Returns at the next `notify`, or at `latest`.
  asio::awaitable<void> wait(time_point latest = never);

 private:
  asio::steady_timer timer_;
};

asio::awaitable<void> sleep_until(time_point when);

}  // namespace rondo::detail
