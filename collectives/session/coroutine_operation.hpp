#pragma once

#include <rondo/abort_flag.hpp>
#include <rondo/detail/completion.hpp>

#include "runtime/async/task_group.hpp"
#include "runtime/errors/raise.hpp"

#include <functional>

namespace rondo::detail {

/// One operation that is written as a coroutine, and so touches none of the user's buffers: a join, a split.
class coroutine_operation final : public io_core, public std::enable_shared_from_this<coroutine_operation> {
 public:
  coroutine_operation(asio::any_io_executor executor, logger log) : io_core(std::move(executor), std::move(log)) {}

  /// Throws `invalid_state` for an empty executor.
  static std::shared_ptr<operation_owner> make_on(const asio::any_io_executor& executor, logger log);

  struct limits {
    std::optional<abort_flag> flag;
    time_point deadline = never;
    /// Says, on the strand, what was still missing at the deadline.
    std::function<failure()> overdue;
  };

  /// Runs `body` on `strand`, and completes `done` with its result, or if it fails with what `fallback` makes of that.
  template <class T, class Fallback>
  void run(const asio::any_io_executor& strand, asio::awaitable<T> body, limits bounds, completion<T> done,
           Fallback fallback) {
    start(strand, deliver(shared_from_this(), std::move(body), std::move(done), fallback), std::move(bounds));
  }

  void cancel(const void* id, cancel_reason reason) noexcept override;

 private:
  void shutdown() noexcept override;

  template <class T, class Fallback>
  static asio::awaitable<void> deliver(std::shared_ptr<coroutine_operation> self, asio::awaitable<T> body,
                                       completion<T> done, Fallback fallback) {
    try {
      T result = co_await std::move(body);
      self->conclude();
      done.succeed(std::move(result));
    } catch (...) {
      const failure why = self->conclude().value_or(current_failure());
      done.fail(why, fallback(why));
    }
  }

  static asio::awaitable<void> enforce(std::shared_ptr<coroutine_operation> self, limits bounds);
  void start(const asio::any_io_executor& strand, asio::awaitable<void> body, limits bounds);
  void interrupt(failure why);
  /// Returns why it was interrupted, if it was.
  std::optional<failure> conclude();

  std::mutex mutex_;
  std::shared_ptr<task_group> coroutines_;
  std::optional<failure> interruption_;
};

}  // namespace rondo::detail
