#pragma once

#include <rondo/detail/future_awaiter.hpp>
#include <rondo/detail/future_chain.hpp>
#include <rondo/detail/standard_awaiter.hpp>

#include <chrono>
#include <future>

namespace rondo {

/// The type of `as_future`.
struct as_future_t {};
/// The completion token that starts an operation at once and returns a `future`. It is every operation's default.
inline constexpr as_future_t as_future;

namespace detail {

template <class T>
struct unwrapped {
  using type = T;
};
template <class T>
struct unwrapped<future<T>> {
  using type = T;
};

template <class T, class Function>
decltype(auto) invoke_with(Function& function, stored<T>&& value) {
  if constexpr (std::is_void_v<T>) {
    return std::move(function)();
  } else {
    return std::move(function)(std::move(value));
  }
}

/// The moment that lies `timeout` ahead, or the clock's last if that is too far to count.
std::chrono::steady_clock::time_point after(std::chrono::duration<long double> timeout) noexcept;

struct future_access {
  template <class T>
  static std::pair<future<T>, completion<T>> make(std::shared_ptr<operation_owner> owner) {
    auto [state, promise] = future_state<T>::make(std::move(owner));
    return {future<T>(std::move(state)), std::move(promise)};
  }

  /// Makes an empty future that of an operation that has succeeded already. It needs no shared state.
  template <std::same_as<void> T>
  static void set_succeeded(future<T>& empty, std::shared_ptr<operation_owner> owner) noexcept {
    empty.set_succeeded(std::move(owner));
  }

  /// Consumes `source`, which `chain` can then cancel, and posts `handler(exception, value)` once it is ready.
  template <class T, class Handler>
  static void link(future<T> source, future_chain& chain, Handler handler) {
    chain.depend_on(source.state());
    source([handler = std::move(handler)](std::exception_ptr thrown, auto... value) mutable {
      handler(std::move(thrown), stored<T>(std::move(value)...));
    });
  }
};

/// Completes `promise` with what `call` returns, or with the result of the future that it returns.
template <class T, class Call>
void fulfil(completion<T>& promise, future_chain& chain, Call call) {
  using returned = decltype(call());
  if constexpr (std::is_void_v<returned>) {
    call();
    promise.succeed();
  } else if constexpr (std::is_same_v<returned, future<T>>) {
    future<T> inner = call();
    if (!inner.valid()) throw_empty_future();
    future_access::link(std::move(inner), chain,
                        [promise = std::move(promise)](std::exception_ptr thrown, stored<T> value) mutable {
                          promise.finish(outcome_of(std::move(thrown)), std::move(value));
                        });
  } else {
    promise.succeed(call());
  }
}

}  // namespace detail

/// The result of an operation that is already running. `co_await` it, chain it with `then`, or block in `get`; each of
/// these consumes it, and a failure is thrown as `rondo::error`.
///
/// Calling it with a completion token, as in `result(asio::use_awaitable)`, also consumes it. The signature is then
/// `void(std::exception_ptr)`, or `void(std::exception_ptr, T)`.
///
/// Destroying an unfinished future cancels its operation, and returns once nothing touches the operation's buffers.
template <class T>
class [[nodiscard]] future : public detail::future_operation<T> {
 public:
  /// What the operation yields.
  using value_type = T;

  future() = default;

  /// False once it has been consumed or moved from.
  bool valid() const noexcept { return this->succeeded_at_once() || this->has_state(); }
  /// Whether the result, or a failure, is there.
  bool ready() const noexcept {
    return this->succeeded_at_once() || (this->has_state() && this->existing_state().ready());
  }

  /// Blocks until the result is there. On a `rondo::context` this thread does the work meanwhile; any other context
  /// needs a thread that runs it, and a warning is logged if it seems to have none. Inside a handler of the
  /// operation's own context it throws `would_deadlock` instead of blocking, and the future stays valid.
  T get() {
    if constexpr (std::is_void_v<T>) {
      if (this->succeeded_at_once()) return this->set_succeeded(nullptr);
    }
    this->existing_state().wait_until(std::chrono::steady_clock::time_point::max());
    return static_cast<T>(this->release()->take());
  }

  /// Blocks as `get` does, but no longer than this, and leaves the future as it is. The operation goes on after a
  /// `timeout`. Several threads may wait at once.
  template <class Rep, class Period>
  std::future_status wait_for(std::chrono::duration<Rep, Period> timeout) const {
    const bool is_ready = this->succeeded_at_once() || this->existing_state().wait_until(detail::after(timeout));
    return is_ready ? std::future_status::ready : std::future_status::timeout;
  }
  /// As `wait_for`, until a point in time.
  template <class Clock, class Duration>
  std::future_status wait_until(std::chrono::time_point<Clock, Duration> deadline) const {
    // In floating point, so that the clock's first and last moments do not overflow.
    using seconds = std::chrono::duration<long double>;
    return wait_for(seconds(deadline.time_since_epoch()) - seconds(Clock::now().time_since_epoch()));
  }

  /// For coroutines other than Asio's, such as Boost.Cobalt's. One is resumed on its promise's `get_executor()`, or
  /// else on the operation's executor. If that context is destroyed first, it is neither resumed nor destroyed.
  auto operator co_await() noexcept { return detail::standard_awaiter<T>(std::move(*this)); }

  /// Lets the operation run on unobserved. Its buffers must outlive it.
  void detach() { this->release(); }

  /// Posts `function` with the result, and returns a future for what it returns or throws. A future that it returns is
  /// unwrapped. After a failure it is skipped, and the new future fails the same way. Cancelling or dropping the new
  /// future does the same to this one's operation.
  template <class Function>
  auto then(Function function) {
    using returned = decltype(detail::invoke_with<T>(function, std::declval<detail::stored<T>>()));
    using result = typename detail::unwrapped<std::decay_t<returned>>::type;

    const auto chain = std::make_shared<detail::future_chain>();
    auto next = detail::future_access::make<result>(chain);
    detail::future_access::link(
        std::move(*this), *chain,
        [chain, function = std::move(function), promise = std::move(next.second)](std::exception_ptr thrown,
                                                                                  detail::stored<T> value) mutable {
          if (thrown) return promise.finish(detail::outcome_of(std::move(thrown)));
          try {
            const bool ran = chain->run_unless_cancelled([&] {
              detail::fulfil(promise, *chain, [&] { return detail::invoke_with<T>(function, std::move(value)); });
            });
            if (!ran) promise.finish(detail::chain_cancelled());
          } catch (...) {
            if (promise) promise.finish(detail::outcome_of(std::current_exception()));
          }
        });
    return std::move(next.first);
  }

 private:
  friend detail::future_access;
  template <class, class>
  friend class detail::future_awaiter;
  friend detail::standard_awaiter<T>;

  explicit future(std::shared_ptr<detail::future_state<T>> state) noexcept
      : detail::future_operation<T>(std::move(state)) {}
};

}  // namespace rondo
