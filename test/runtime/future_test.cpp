#include <rondo/when_all.hpp>

#include "test/support/desk.hpp"

#include <boost/asio/bind_allocator.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/test/unit_test.hpp>

#include <thread>

BOOST_AUTO_TEST_SUITE(future_test)

namespace asio = boost::asio;
using namespace rondo;
using detail::cancel_reason;
using test::desk;

struct office {
  std::unique_ptr<asio::io_context> io = std::make_unique<asio::io_context>();
  std::shared_ptr<desk> owner = detail::io_core::make<desk>(io->get_executor());

  template <class Token = as_future_t>
  auto ask(Token&& token = {}) {
    return desk::ask(owner, std::forward<Token>(token));
  }
  future<int> ready(int value) {
    future<int> result = ask();
    owner->waiting.back().succeed(value);
    return result;
  }
  void run() const {
    io->restart();
    io->poll();
  }
  void spawn(asio::awaitable<void> body) const {
    asio::co_spawn(*io, std::move(body), [](const std::exception_ptr& thrown) {
      if (thrown) std::rethrow_exception(thrown);
    });
  }
};

auto has_code(errc code) {
  return [code](const error& thrown) { return thrown.code() == code; };
}

template <class T>
struct counting_allocator {
  using value_type = T;
  int* live;
  explicit counting_allocator(int* counter) : live(counter) {}
  template <class U>
  explicit(false) counting_allocator(const counting_allocator<U>& other) : live(other.live) {}
  T* allocate(std::size_t n) { return ++*live, std::allocator<T>().allocate(n); }
  void deallocate(T* p, std::size_t n) { --*live, std::allocator<T>().deallocate(p, n); }
  bool operator==(const counting_allocator&) const = default;
};

BOOST_FIXTURE_TEST_CASE(a_named_future_can_be_awaited_and_throws_the_diagnosis, office) {
  int value = 0;
  std::string what;
  auto body = [&]() -> asio::awaitable<void> {
    future<int> named = ask();
    value = co_await named;
    BOOST_TEST(!named.valid());
    try {
      co_await ask();
    } catch (const error& thrown) {
      what = thrown.what();
    }
  };
  spawn(body());
  run();
  owner->waiting[0].succeed(7);
  BOOST_TEST(value == 0);
  run();
  owner->waiting[1].fail({errc::rank_died, "rank 3 died"});
  run();
  BOOST_TEST(value == 7);
  BOOST_TEST(what == "rank 3 died");
}

BOOST_FIXTURE_TEST_CASE(awaiting_ready_futures_lets_other_handlers_run, office) {
  int awaited = 0;
  int seen_by_other = -1;
  auto body = [&]() -> asio::awaitable<void> {
    asio::post(*io, [&] { seen_by_other = awaited; });
    while (awaited < 1000) awaited += co_await ready(1);
  };
  spawn(body());
  run();
  BOOST_TEST(awaited == 1000);
  BOOST_TEST((seen_by_other >= 0 && seen_by_other <= 64));
}

BOOST_FIXTURE_TEST_CASE(slow_work_after_a_burst_of_brief_calls_does_not_keep_the_thread, office) {
  int slow_steps = 0;
  int seen_by_other = -1;
  const auto succeeded = [&] {
    future<void> made;
    detail::future_access::set_succeeded(made, owner);
    return made;
  };
  auto body = [&]() -> asio::awaitable<void> {
    for (int burst = 0; burst < 100; ++burst) co_await succeeded();
    asio::post(*io, [&] { seen_by_other = slow_steps; });
    for (; slow_steps < 4; ++slow_steps) {
      std::this_thread::sleep_for(std::chrono::milliseconds(25));
      co_await succeeded();
    }
  };
  spawn(body());
  run();
  // A streak that has only just begun counts its time from the first of these.
  BOOST_TEST((seen_by_other == 0 || seen_by_other == 1));
}

BOOST_FIXTURE_TEST_CASE(a_handler_keeps_its_executor_and_allocator_and_never_runs_inline, office) {
  const auto strand = asio::make_strand(*io);
  int live = 0;
  bool called = false;
  ask(asio::bind_executor(strand,
                          asio::bind_allocator(counting_allocator<char>(&live), [&](error_code code, int value) {
                            BOOST_TEST(strand.running_in_this_thread());
                            BOOST_TEST((!code && value == 5));
                            called = true;
                          })));
  BOOST_TEST(live == 1);
  asio::post(strand, [&] {
    owner->waiting[0].succeed(5);
    BOOST_TEST(!called);
  });
  run();
  BOOST_TEST(called);
  BOOST_TEST(live == 0);
}

BOOST_FIXTURE_TEST_CASE(only_terminal_cancellation_is_honoured, office) {
  asio::cancellation_signal signal;
  error_code seen;
  ask(asio::bind_cancellation_slot(signal.slot(), [&](error_code code, int) { seen = code; }));
  signal.emit(asio::cancellation_type::partial | asio::cancellation_type::total);
  BOOST_TEST(owner->cancellations.empty());
  signal.emit(asio::cancellation_type::terminal);
  run();
  BOOST_TEST((seen == errc::cancelled && seen == boost::system::errc::operation_canceled));
  BOOST_TEST(!signal.slot().has_handler());
}

BOOST_FIXTURE_TEST_CASE(cancelling_a_coroutine_reaches_the_future_that_it_awaits, office) {
  asio::cancellation_signal signal;
  std::exception_ptr thrown;
  auto body = [&]() -> asio::awaitable<void> { co_await ask().then([](int) {}); };
  asio::co_spawn(*io, body(),
                 asio::bind_cancellation_slot(signal.slot(), [&](std::exception_ptr e) { thrown = std::move(e); }));
  run();
  signal.emit(asio::cancellation_type::terminal);
  run();
  BOOST_TEST((owner->cancellations == std::vector{cancel_reason::requested}));
  BOOST_CHECK_EXCEPTION(std::rethrow_exception(thrown), error, has_code(errc::cancelled));
}

BOOST_FIXTURE_TEST_CASE(deferred_starts_nothing_until_it_is_called, office) {
  auto later = ask(asio::deferred);
  BOOST_TEST(owner->waiting.empty());
  std::move(later)([](error_code, int) {});
  BOOST_TEST(owner->waiting.size() == 1U);
}

BOOST_FIXTURE_TEST_CASE(dropping_cancels_unless_detached_or_finished, office) {
  ask().detach();
  static_cast<void>(ready(1));
  BOOST_TEST(owner->cancellations.empty());
  static_cast<void>(ask());
  static_cast<void>(when_all(ask(), ask().then([](int) { BOOST_FAIL("a dropped continuation ran"); })));
  static_cast<void>(ready(1).then([](int) { BOOST_FAIL("a dropped continuation ran"); }));
  future<int> overwritten = ask();
  overwritten = ready(2);
  BOOST_TEST((owner->cancellations == std::vector(4, cancel_reason::future_dropped)));
  run();
}

BOOST_FIXTURE_TEST_CASE(then_chains_unwraps_and_passes_failures_on, office) {
  future<std::string> text =
      ready(2).then([&](int n) { return ready(n * 10); }).then([](int n) { return std::to_string(n); });
  future<int> skipped = ready(1).then([](int) { throw std::range_error("mine"); }).then([] { return 1; });
  run();
  BOOST_TEST(text.get() == "20");
  BOOST_CHECK_THROW(skipped.get(), std::range_error);
  BOOST_CHECK_EXCEPTION(text.get(), error, has_code(errc::invalid_state));
}

BOOST_FIXTURE_TEST_CASE(when_all_waits_for_all_even_after_a_failure, office) {
  std::vector<future<int>> parts;
  parts.push_back(ask());
  parts.push_back(ask());
  future<std::vector<int>> all = when_all(std::move(parts));
  owner->waiting[1].fail({errc::timed_out, "late"});
  run();
  BOOST_TEST(!all.ready());
  owner->waiting[0].succeed(1);
  auto mixed = when_all(ready(4), ready(5).then([](int) {}));
  run();
  BOOST_CHECK_EXCEPTION(all.get(), error, has_code(errc::timed_out));
  BOOST_TEST(std::get<0>(mixed.get()) == 4);
  BOOST_TEST(when_all(std::vector<future<void>>()).ready());
}

BOOST_FIXTURE_TEST_CASE(get_blocks_other_threads_and_refuses_the_contexts_own, office) {
  future<int> result = ask();
  asio::post(asio::make_strand(*io),
             [&] { BOOST_CHECK_EXCEPTION(result.get(), error, has_code(errc::would_deadlock)); });
  run();
  const std::jthread other([&] { owner->waiting[0].succeed(9); });
  BOOST_TEST(result.get() == 9);
}

BOOST_FIXTURE_TEST_CASE(destroying_the_context_breaks_futures_and_destroys_handlers_uncalled, office) {
  const auto held = std::make_shared<int>();
  ask([held](error_code, int) { BOOST_FAIL("called"); });
  future<int> plain = ask();
  future<void> chained = ask().then([held](int) { BOOST_FAIL("called"); });
  future<void> queued = ready(1).then([held](int) { BOOST_FAIL("called"); });
  io.reset();
  BOOST_TEST(held.use_count() == 1);
  BOOST_CHECK_EXCEPTION(plain.get(), error, has_code(errc::broken_promise));
  BOOST_CHECK_EXCEPTION(chained.get(), error, has_code(errc::broken_promise));
  BOOST_CHECK_EXCEPTION(queued.get(), error, has_code(errc::broken_promise));
}

// A coroutine type that is not Asio's. It starts at once, and its owner destroys it.
struct foreign_task {
  struct promise_type {
    foreign_task get_return_object() { return {{this, &destroy}}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
    asio::cancellation_slot get_cancellation_slot() { return cancellation.slot(); }

    asio::cancellation_signal cancellation;
  };

  static void destroy(promise_type* promise) { std::coroutine_handle<promise_type>::from_promise(*promise).destroy(); }
  std::unique_ptr<promise_type, decltype(&destroy)> promise;
};

foreign_task record_result(future<int> awaited, std::string& result) {
  try {
    result = std::to_string(co_await awaited);
  } catch (const error& thrown) {
    result = thrown.code().message();
  }
}

BOOST_FIXTURE_TEST_CASE(other_coroutines_await_cancel_and_drop_a_future, office) {
  std::array<std::string, 4> results;
  const foreign_task early = record_result(ready(1), results[0]);
  const foreign_task late = record_result(ask(), results[1]);
  owner->waiting.back().succeed(2);
  BOOST_TEST(results[1].empty());
  const foreign_task cancelled = record_result(ask(), results[2]);
  cancelled.promise->cancellation.emit(asio::cancellation_type::terminal);
  run();
  BOOST_TEST(results[0] == "1");
  BOOST_TEST(results[1] == "2");
  BOOST_TEST(results[2] == make_error_code(errc::cancelled).message());

  record_result(ask(), results[3]);
  BOOST_TEST((owner->cancellations == std::vector{cancel_reason::requested, cancel_reason::future_dropped}));
  run();
  BOOST_TEST(results[3].empty());
}

// As Boost.Cobalt's does, its promise has an executor.
struct task_on_executor {
  struct promise_type {
    promise_type(asio::io_context& home, auto&&... /*others*/) : executor(home.get_executor()) {}
    task_on_executor get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
    asio::io_context::executor_type get_executor() const { return executor; }

    asio::io_context::executor_type executor;
  };
};

task_on_executor store_result(asio::io_context& /*home*/, future<int> awaited, int& result) {
  result = co_await awaited;
}

BOOST_FIXTURE_TEST_CASE(a_coroutine_is_resumed_on_its_own_executor, office) {
  asio::io_context home;
  int result = 0;
  store_result(home, ask(), result);
  owner->waiting.back().succeed(7);
  run();
  BOOST_TEST(result == 0);
  home.run();
  BOOST_TEST(result == 7);
}

BOOST_AUTO_TEST_SUITE_END()
