#pragma once

#include <rondo/detail/future_awaiter.hpp>

#include <boost/asio/bind_executor.hpp>
#include <boost/asio/cancellation_signal.hpp>

#include <coroutine>

namespace rondo::detail {

/// How coroutines other than Asio's await a future. A promise with `get_executor` or `get_cancellation_slot`, such as
/// Boost.Cobalt's, has them honoured.
template <class T>
class standard_awaiter {
 public:
  explicit standard_awaiter(future<T> awaited) noexcept : awaited_(std::move(awaited)) {}
  standard_awaiter(standard_awaiter&&) noexcept = default;
  /// A coroutine that is destroyed while it waits has dropped its future.
  ~standard_awaiter() {
    if (state_) state_->cancel(cancel_reason::future_dropped);
  }

  bool await_ready() const noexcept {
    return !awaited_.valid() || (awaited_.ready() && may_resume_inline(awaited_.succeeded_at_once()));
  }

  template <class Promise>
  void await_suspend(std::coroutine_handle<Promise> coroutine) {
    state_ = awaited_.state();
    result_ = std::make_shared<result>();
    const auto resume = [coroutine, weak = std::weak_ptr(result_)](std::exception_ptr thrown, auto... value) {
      const std::shared_ptr<result> target = weak.lock();
      if (!target) return;
      *target = {std::move(thrown), stored<T>(std::move(value)...)};
      coroutine.resume();
    };
    // The slot is not bound to the handler, which may outlive the coroutine that holds the signal.
    if constexpr (requires { coroutine.promise().get_cancellation_slot(); }) {
      slot_ = coroutine.promise().get_cancellation_slot();
    }
    if (slot_.is_connected()) {
      slot_.assign([weak = std::weak_ptr(state_)](asio::cancellation_type type) {
        const auto target = weak.lock();
        if (target && !!(type & asio::cancellation_type::terminal)) target->cancel(cancel_reason::requested);
      });
    }
    // Another thread may resume the coroutine, and destroy this awaiter, before the call below has returned.
    future<T> awaited = std::move(awaited_);
    if constexpr (requires { coroutine.promise().get_executor(); }) {
      awaited(asio::bind_executor(coroutine.promise().get_executor(), resume));
    } else {
      awaited(resume);
    }
  }

  T await_resume() {
    if (!result_) return awaited_.get();
    slot_.clear();
    if (result_->thrown) std::rethrow_exception(result_->thrown);
    return static_cast<T>(std::move(*result_->value));
  }

 private:
  struct result {
    std::exception_ptr thrown;
    std::optional<stored<T>> value;
  };

  future<T> awaited_;
  std::shared_ptr<future_state<T>> state_;
  std::shared_ptr<result> result_;
  asio::cancellation_slot slot_;
};

}  // namespace rondo::detail
