#include "net/bootstrap/switchboard.hpp"

#include "test/support/local_job.hpp"

#include <boost/test/unit_test.hpp>

#include <poll.h>

BOOST_AUTO_TEST_SUITE(switchboard_test)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::detail;
using namespace rondo::test;
using namespace std::chrono_literals;

constexpr std::uint64_t open_group = 100;
constexpr std::uint64_t other_group = 101;

auto counting(int& answered) {
  return [&answered](rondo::socket) -> asio::awaitable<void> {
    ++answered;
    co_return;
  };
}

std::shared_ptr<switchboard> listening(const asio::any_io_executor& strand, const options& settings, int& answered) {
  auto board = std::make_shared<switchboard>(strand, strand, settings);
  board->listen(address::loopback(address_family::ipv4), {});
  board->connect(open_group, counting(answered));
  return board;
}

asio::awaitable<void> until_hung_up(const rondo::socket& caller) {
  for (pollfd state{.fd = caller.native_handle(), .events = POLLRDHUP}; ::poll(&state, 1, 0) == 0;)
    co_await pause_for(5ms);
}

BOOST_AUTO_TEST_CASE(an_early_caller_is_kept_until_it_gives_up_and_not_for_this_ranks_timeouts) {
  run_coroutine([]() -> asio::awaitable<void> {
    options settings = test_options();
    settings.timeout = settings.join_timeout = 1s;
    int answered = 0;
    const auto board = listening(co_await asio::this_coro::executor, settings, answered);
    const rondo::socket patient = co_await board->dial(board->self(), other_group, socket_type::proxy);
    const rondo::socket quitter = co_await board->dial(board->self(), other_group, socket_type::proxy);
    co_await pause_for(1100ms);
    ::shutdown(quitter.native_handle(), SHUT_WR);
    co_await until_hung_up(quitter);
    board->connect(other_group, counting(answered));
    co_await until_hung_up(patient);
    BOOST_TEST(answered == 1);
    board->disconnect(other_group);
    board->disconnect(open_group);
  }());
}

BOOST_AUTO_TEST_CASE(only_the_latest_groups_that_ended_are_remembered) {
  run_coroutine([]() -> asio::awaitable<void> {
    int answered = 0;
    const auto board = listening(co_await asio::this_coro::executor, test_options(), answered);
    const auto held_by_handlers = std::make_shared<int>();
    for (std::uint64_t group = other_group; group < 5000; ++group) {
      board->conclude(group + 5000, [held_by_handlers](rondo::socket) -> asio::awaitable<void> { co_return; });
      board->disconnect(group);
    }
    BOOST_TEST(held_by_handlers.use_count() == 1 + static_cast<int>(switchboard::most_concluded));

    const rondo::socket late = co_await board->dial(board->self(), 4999, socket_type::proxy);
    co_await until_hung_up(late);
    // Its group is forgotten, so it waits like any early caller.
    const rondo::socket early = co_await board->dial(board->self(), other_group, socket_type::proxy);
    co_await pause_for(20ms);
    board->connect(other_group, counting(answered));
    co_await until_hung_up(early);
    BOOST_TEST(answered == 1);
    board->disconnect(other_group);
    board->disconnect(open_group);
  }());
}

BOOST_AUTO_TEST_SUITE_END()
