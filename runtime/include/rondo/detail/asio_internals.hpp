#pragma once

// Every use that Rondo makes of Asio's private names. Each is checked here, so that a Boost in which one has changed
// gives a plain error.

#include <rondo/version.hpp>

#include <boost/version.hpp>

#if BOOST_VERSION < 108100
#error "Rondo needs Boost 1.81 or newer"
#elif !__has_include(<boost/asio/detail/config.hpp>) || !__has_include(<boost/asio/detail/thread_info_base.hpp>)
#error "This Boost does not fit Rondo: Asio's configuration headers have moved"
#endif

// These two define the macros that build_check.hpp compares.
#include <boost/asio/detail/config.hpp>
#include <boost/asio/detail/thread_info_base.hpp>
// And these the two classes.
#include <boost/asio/awaitable.hpp>
#include <boost/asio/io_context.hpp>

// Declared again, so that a class that is gone fails its check below rather than the parser.
namespace boost::asio::detail {
class scheduler;
template <typename, typename, typename>
class awaitable_async_op;
}  // namespace boost::asio::detail

namespace rondo {

template <class T = void>
class future;

namespace detail {

template <class Scheduler>
concept knows_its_threads = requires(Scheduler& scheduler) {
  { scheduler.can_dispatch() } -> std::same_as<bool>;
};
static_assert(knows_its_threads<boost::asio::detail::scheduler>,
              "This Boost does not fit Rondo: asio::detail::scheduler::can_dispatch() is gone");

/// Whether the calling thread is inside `run()` of the executor's context, through however many strands. A type-erased
/// executor has no `running_in_this_thread`, so this asks the scheduler that it would ask.
template <class Executor, class Scheduler = boost::asio::detail::scheduler>
bool runs_in_this_thread(const Executor& executor) {
  boost::asio::execution_context& home = boost::asio::query(executor, boost::asio::execution::context);
  return boost::asio::has_service<Scheduler>(home) && boost::asio::use_service<Scheduler>(home).can_dispatch();
}

/// What `co_await` makes of an asynchronous operation, in an `asio::awaitable`.
template <class Signature, class Operation, class Executor>
using asio_awaiter = boost::asio::detail::awaitable_async_op<Signature, Operation, Executor>;

struct sample_operation {
  template <boost::asio::completion_token_for<void()> Token>
  auto operator()(Token&& token) {
    return boost::asio::async_initiate<Token, void()>([](auto /*handler*/) {}, token);
  }
};
template <class Promise>
concept uses_asio_awaiter = requires(Promise& promise) {
  {
    promise.await_transform(sample_operation())
  } -> std::same_as<asio_awaiter<void(), sample_operation, boost::asio::any_io_executor>>;
};
static_assert(uses_asio_awaiter<std::coroutine_traits<boost::asio::awaitable<void>>::promise_type>,
              "This Boost does not fit Rondo: co_await no longer goes through asio::detail::awaitable_async_op");

template <class T, class Executor>
class future_awaiter;

}  // namespace detail
}  // namespace rondo

/// Has Asio await a future in Rondo's way.
template <class Signature, class T, class Executor>
class boost::asio::detail::awaitable_async_op<Signature, rondo::future<T>, Executor>
    : public rondo::detail::future_awaiter<T, Executor> {
 public:
  using rondo::detail::future_awaiter<T, Executor>::future_awaiter;
};
