#pragma once

#include "runtime/log/logger.hpp"
#include "runtime/os/clock.hpp"
#include "runtime/os/process.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/intrusive/list.hpp>

#include <condition_variable>
#include <mutex>
#include <thread>

namespace rondo::detail {

/// Decides which thread runs the `io_context` of a `rondo::context`: one that waits if there is any, and else its own.
///
/// Waits tend to come in a row, and waking the loop's thread between them would cost more than most operations do. So
/// after a wait that thread holds back for a moment, unless an operation is under way that nobody seems about to await.
class event_loop {
 public:
  static std::shared_ptr<event_loop> start(logger log);
  explicit event_loop(logger log) : log_(std::move(log)) {}

  /// Destroys the `io_context`, once no thread runs it.
  void end() noexcept;

  boost::asio::io_context::executor_type get_executor();
  void refuse_forked_child() const;

  /// As `context_access::wait_until`. It also returns false once the loop is ending.
  bool wait_until(time_point deadline, const std::function<bool()>& done);
  /// Has the waiters' conditions checked again, after a change that no handler made.
  void notify();

  /// An I/O object has begun, or has ceased, to have operations under way.
  void count_busy(bool is_busy);

 private:
  struct waiter : boost::intrusive::list_base_hook<> {
    const std::function<bool()>* done;
    bool is_done = false;
  };

  void serve();
  /// Runs handlers until `go_on` says no. Nobody else may be running them.
  template <class GoOn>
  void run(std::unique_lock<std::mutex>& lock, time_point deadline, GoOn go_on);
  void run_one(time_point deadline) noexcept;
  void check_waiters() noexcept;
  void interrupt();
  void call_own_thread();
  bool is_running() const noexcept { return runner_ != std::thread::id(); }
  bool is_running_here() const noexcept { return runner_ == std::this_thread::get_id(); }

  const home_process home_;
  const logger log_;
  std::unique_ptr<boost::asio::io_context> io_ = std::make_unique<boost::asio::io_context>(1);
  std::unique_ptr<std::thread> own_thread_;

  std::mutex mutex_;
  std::condition_variable for_waiters_;
  std::condition_variable for_own_thread_;
  boost::intrusive::list<waiter> waiters_;
  std::thread::id runner_;
  bool is_ending_ = false;

  time_point held_back_until_;
  /// The loop's thread sleeps with no timeout, since a wait is taking long.
  bool is_parked_ = false;
  int busy_ = 0;
  time_point became_busy_;
  /// The last operation that was left running was awaited at once, so the next probably will be.
  bool expects_waiter_ = false;
};

}  // namespace rondo::detail
