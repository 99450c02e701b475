#pragma once

#include <rondo/detail/future_state.hpp>
#include <rondo/detail/handler_receiver.hpp>

#include <boost/asio/async_result.hpp>

namespace rondo::detail {

[[noreturn]] void throw_empty_future();

/// The part of a future that owns its state, and that Asio sees as an asynchronous operation.
template <class T>
class future_operation {
 public:
  using signature = signature_t<std::exception_ptr, T>;

  future_operation(future_operation&&) noexcept = default;
  future_operation& operator=(future_operation&& other) noexcept {
    future_operation previous(std::move(other));
    std::swap(state_, previous.state_);
    std::swap(succeeded_on_, previous.succeeded_on_);
    return *this;
  }
  ~future_operation() {
    if (state_) state_->cancel(cancel_reason::future_dropped);
  }

  /// Consumes the future, and completes `token` as `void(std::exception_ptr)` or `void(std::exception_ptr, T)`.
  template <asio::completion_token_for<signature> Token>
  auto operator()(Token&& token) {
    return asio::async_initiate<Token, signature>(initiation{}, token, future_operation(release()));
  }

 protected:
  future_operation() = default;
  explicit future_operation(std::shared_ptr<future_state<T>> state) noexcept : state_(std::move(state)) {}

  bool has_state() const noexcept { return state_ != nullptr; }
  bool succeeded_at_once() const noexcept { return std::is_void_v<T> && succeeded_on_ != nullptr; }
  void set_succeeded(std::shared_ptr<operation_owner> owner) noexcept { succeeded_on_ = std::move(owner); }
  /// Throws unless there is one.
  future_state<T>& existing_state() const {
    if (!state_) throw_empty_future();
    return *state_;
  }

  /// Makes the state if the future has done without one so far.
  const std::shared_ptr<future_state<T>>& state() {
    if constexpr (std::is_void_v<T>) {
      if (succeeded_on_) {
        auto [made, promise] = future_state<T>::make(std::move(succeeded_on_));
        promise.succeed();
        state_ = std::move(made);
      }
    }
    if (!state_) throw_empty_future();
    return state_;
  }
  std::shared_ptr<future_state<T>> release() {
    state();
    return std::move(state_);
  }

 private:
  struct initiation {
    template <class Handler>
    void operator()(Handler&& handler, future_operation awaited) const {
      const std::shared_ptr<future_state<T>> state = awaited.release();
      state->forward_to(handler_receiver<std::decay_t<Handler>, std::exception_ptr, T>::make(
          std::forward<Handler>(handler), state->owner().get(), [weak = std::weak_ptr(state)](const void*) {
            if (const auto target = weak.lock()) target->cancel(cancel_reason::requested);
          }));
    }
  };

  std::shared_ptr<future_state<T>> state_;
  /// Stands for the state of an operation that succeeded inside its starting call. A continuation needs its executor.
  std::shared_ptr<operation_owner> succeeded_on_;
};

}  // namespace rondo::detail
