#pragma once

#include <rondo/detail/asio_internals.hpp>
#include <rondo/detail/future_operation.hpp>

namespace rondo::detail {

/// Whether `co_await` may skip the `io_context` once more on this thread. It says no often enough for others to run.
/// `was_brief` says that the operation took next to no time.
bool may_resume_inline(bool was_brief) noexcept;

/// Hides the exception from Asio's awaiter, which in Boost 1.81 does not compile for `void(std::exception_ptr, T)`.
struct awaited_status {
  // NOLINTNEXTLINE(*-explicit-constructor)
  awaited_status(std::exception_ptr thrown) noexcept : exception(std::move(thrown)) {}
  void rethrow() const {
    if (exception) std::rethrow_exception(exception);
  }
  std::exception_ptr exception;
};

/// How `asio::awaitable` awaits a future. Asio's own awaiter takes only rvalues, and always suspends; a trip through
/// the `io_context` costs several times a small all-reduce.
template <class T, class Executor>
class future_awaiter : public asio_awaiter<signature_t<awaited_status, T>, future_operation<T>, Executor> {
  using suspending = asio_awaiter<signature_t<awaited_status, T>, future_operation<T>, Executor>;

 public:
  template <class Future, class... Context>
  future_awaiter(Future&& awaited, const Context&... context)
      : suspending(static_cast<future<T>&&>(awaited), context...), awaited_(awaited) {}

  bool await_ready() noexcept {
    is_inline_ = !awaited_.valid() || (awaited_.ready() && may_resume_inline(awaited_.succeeded_at_once()));
    return is_inline_;
  }

  T await_resume() {
    if (is_inline_) return awaited_.get();
    if constexpr (std::is_void_v<T>) {
      suspending::await_resume().rethrow();
    } else {
      auto [status, value] = suspending::await_resume();
      status.rethrow();
      return std::move(value);
    }
  }

 private:
  future<T>& awaited_;
  bool is_inline_ = false;
};

}  // namespace rondo::detail
