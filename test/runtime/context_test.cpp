#include <rondo/context.hpp>

#include "runtime/async/context_access.hpp"
#include "test/support/desk.hpp"
#include "test/support/expect_error.hpp"

#include <boost/asio/post.hpp>
#include <boost/test/unit_test.hpp>

#include <sys/wait.h>

#include <csignal>
#include <latch>
#include <thread>

BOOST_AUTO_TEST_SUITE(context_test)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::test;
using namespace std::chrono_literals;
using std::chrono::steady_clock;

struct self_running {
  future<int> ask() { return desk::ask(owner); }
  void answer(int value) {
    asio::post(loop->get_executor(), [this, value] { owner->waiting.back().succeed(value); });
  }

  std::promise<std::string> logged;
  std::optional<context> loop{std::in_place,
                              [this](log_level, std::string_view text) { logged.set_value(std::string(text)); }};
  std::shared_ptr<desk> owner = detail::io_core::make<desk>(loop->get_executor());
};

BOOST_FIXTURE_TEST_CASE(it_runs_handlers_on_a_thread_that_takes_no_signals, self_running) {
  std::promise<bool> is_blocked;
  asio::post(loop->get_executor(), [&] {
    sigset_t mask;
    ::pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    is_blocked.set_value(::sigismember(&mask, SIGINT) == 1);
  });
  BOOST_TEST(is_blocked.get_future().get());
}

BOOST_FIXTURE_TEST_CASE(a_thread_that_waits_runs_the_handlers_and_then_hands_them_back, self_running) {
  future<int> pending = ask();
  const std::function<void()> until_here = [&, waiter = std::this_thread::get_id()] {
    std::this_thread::get_id() == waiter ? owner->waiting.back().succeed(7)
                                         : asio::post(loop->get_executor(), until_here);
  };
  asio::post(loop->get_executor(), until_here);
  BOOST_TEST(pending.get() == 7);

  std::promise<std::thread::id> runner;
  asio::post(loop->get_executor(), [&] { runner.set_value(std::this_thread::get_id()); });
  BOOST_TEST(runner.get_future().get() != std::this_thread::get_id());
}

BOOST_FIXTURE_TEST_CASE(a_handler_that_throws_is_logged_and_the_context_goes_on, self_running) {
  future<int> pending = ask();
  asio::post(loop->get_executor(), [] { throw std::runtime_error("out of cheese"); });
  answer(1);
  BOOST_TEST(pending.get() == 1);
  BOOST_TEST(logged.get_future().get().find("out of cheese") != std::string::npos);
}

BOOST_FIXTURE_TEST_CASE(a_wait_that_times_out_leaves_the_operation_running, self_running) {
  future<int> pending = ask();
  const auto began = steady_clock::now();
  BOOST_TEST((pending.wait_for(20ms) == std::future_status::timeout));
  BOOST_TEST((steady_clock::now() - began >= 20ms));
  BOOST_TEST((pending.wait_for(-1h) == std::future_status::timeout));
  BOOST_TEST((pending.wait_until(std::chrono::system_clock::time_point::min()) == std::future_status::timeout));
  BOOST_TEST(!detail::context_access::wait_until(*loop, steady_clock::now() + 1ms, [] { return false; }));
  BOOST_TEST(owner->cancellations.empty());
  answer(2);
  BOOST_TEST((pending.wait_for(std::chrono::hours::max()) == std::future_status::ready));
  BOOST_TEST(pending.get() == 2);
}

BOOST_FIXTURE_TEST_CASE(a_result_from_another_thread_ends_the_wait, self_running) {
  for (int round = 0; round < 200; ++round) {
    future<int> pending = ask();
    const std::jthread other([&] { owner->waiting.back().succeed(round); });
    BOOST_TEST(pending.get() == round);
  }
}

BOOST_FIXTURE_TEST_CASE(many_threads_may_wait_and_handlers_never_overlap, self_running) {
  int handled = 0;
  std::vector<std::jthread> threads(4);
  for (std::jthread& each : threads) {
    each = std::jthread([&] {
      for (int round = 0; round < 300; ++round) {
        bool has_run = false;
        asio::post(loop->get_executor(), [&] {
          const int before = handled;
          std::this_thread::yield();
          handled = before + 1;
          has_run = true;
        });
        detail::context_access::wait_until(*loop, steady_clock::time_point::max(), [&] { return has_run; });
      }
    });
  }
  threads.clear();
  BOOST_TEST(handled == 1200);
}

BOOST_FIXTURE_TEST_CASE(a_handler_cannot_wait, self_running) {
  future<int> pending = ask();
  std::packaged_task get([&] { return pending.get(); });
  std::packaged_task wait(
      [&] { return detail::context_access::wait_until(*loop, steady_clock::time_point::max(), [] { return false; }); });
  asio::post(loop->get_executor(), [&] { get(); });
  asio::post(loop->get_executor(), [&] { wait(); });
  expect_error([&] { get.get_future().get(); }, errc::would_deadlock);
  expect_error([&] { wait.get_future().get(); }, errc::would_deadlock);
  BOOST_TEST(pending.valid());
  loop.reset();
}

BOOST_AUTO_TEST_CASE(destroying_it_breaks_the_futures_that_threads_wait_for) {
  for (int round = 0; round < 100; ++round) {
    self_running each;
    auto waiter = std::async(std::launch::async, [pending = each.ask()]() mutable { return pending.get(); });
    std::this_thread::sleep_for(round * 10us);
    each.loop.reset();
    expect_error([&] { waiter.get(); }, errc::broken_promise);
  }
}

BOOST_FIXTURE_TEST_CASE(a_handler_may_destroy_it, self_running) {
  future<int> pending = ask();
  std::latch is_gone(1);
  asio::post(loop->get_executor(), [&] {
    loop.reset();
    is_gone.count_down();
  });
  expect_error([&] { pending.get(); }, errc::broken_promise);
  is_gone.wait();
}

BOOST_FIXTURE_TEST_CASE(a_forked_child_is_refused_and_may_destroy_its_copy, self_running) {
  future<int> pending = ask();
  const pid_t child = ::fork();
  if (child == 0) {
    try {
      pending.get();
    } catch (const error& refusal) {
      loop.reset();
      std::_Exit(refusal.code() == errc::invalid_state ? 0 : 1);
    }
    std::_Exit(1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  BOOST_TEST(status == 0);
  answer(3);
  BOOST_TEST(pending.get() == 3);
}

BOOST_AUTO_TEST_CASE(waiting_for_an_io_context_that_nobody_runs_warns) {
  asio::io_context io;
  std::promise<std::string> warning;
  const auto owner = detail::io_core::make<desk>(
      io.get_executor(), detail::logger("rondo", log_level::warn, [&](log_level, std::string_view text) {
        warning.set_value(std::string(text));
      }));
  auto waiter = std::async(std::launch::async, [pending = desk::ask(owner)]() mutable { return pending.get(); });
  BOOST_TEST(warning.get_future().get().find("rondo::context") != std::string::npos);
  owner->waiting.back().succeed(4);
  BOOST_TEST(waiter.get() == 4);
}

BOOST_AUTO_TEST_SUITE_END()
