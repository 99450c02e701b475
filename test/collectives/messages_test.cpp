#include "test/support/local_job.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/test/unit_test.hpp>

#include <algorithm>

BOOST_AUTO_TEST_SUITE(messages_test)

using namespace rondo;
using namespace rondo::test;
using namespace std::chrono_literals;

auto in(std::chrono::milliseconds time) { return std::chrono::steady_clock::now() + time; }

// The job must outlive whatever `body` does.
void on_each_link(int size, const rank_body& body, options settings = test_options()) {
  for (const transport link : {transport::shm, transport::tcp}) {
    BOOST_TEST_INFO_SCOPE(to_string(link));
    settings.transports = {link};
    on_one_context(size, settings, [&](communicator& comm) -> asio::awaitable<void> {
      co_await body(comm);
      co_await comm.async_barrier();
    });
  }
}

template <class T>
future<void> ignoring_result(future<T> pending) {
  return pending.then([](const T&) {});
}

BOOST_AUTO_TEST_CASE(senders_take_turns_and_each_keeps_its_order) {
  on_each_link(3, [](communicator& comm) -> asio::awaitable<void> {
    for (int number = 0; number < 40; ++number) {
      const std::vector<int> data(number, number);
      co_await comm.async_send(data, 0, {.tag = 7U + (number % 2)});
    }
    co_await comm.async_barrier();
    if (comm.rank() != 0) co_return;
    co_await pause_for(20ms);
    for (int turn = 0; turn < 120; ++turn) {
      const message got = co_await comm.async_recv_message();
      BOOST_TEST(got.source() == turn % 3);
      BOOST_TEST(got.tag() == 7U + (turn / 3 % 2));
      BOOST_TEST(std::ranges::equal(got.as<int>(), std::vector<int>(turn / 3, turn / 3)));
      BOOST_CHECK_THROW(got.as<float>(), error);
    }
  });
}

BOOST_AUTO_TEST_CASE(a_message_that_does_not_fit_is_refused_and_the_next_arrives) {
  options settings = test_options();
  settings.message_limit = 40'000;
  on_each_link(
      2,
      [](communicator& comm) -> asio::awaitable<void> {
        std::vector<int> data(10'001, comm.rank());
        if (comm.rank() == 1) {
          BOOST_TEST(((co_await failure_of(comm.async_send(data, 0))).code == errc::limit_reached));
          BOOST_TEST(((co_await failure_of(comm.async_send(data, 0))).code == errc::mismatch));
          co_await comm.async_send(std::span(data).first(3), 0);
          co_await comm.async_send(std::span(data).first(10'000), 0, {.tag = 5});
          co_return;
        }
        const failure why = co_await failure_of(ignoring_result(comm.async_recv_message()));
        BOOST_TEST(why.message.ends_with("10001 x int32 to rank 0 with tag 0: RONDO_MESSAGE_LIMIT is 39.1 KiB"),
                   why.message);
        std::vector<float> floats(20'000);
        BOOST_TEST(((co_await failure_of(ignoring_result(comm.async_recv_some(floats)))).code == errc::mismatch));
        const std::span two = std::span(data).first(2);
        BOOST_TEST(((co_await failure_of(ignoring_result(comm.async_recv_some(two)))).code == errc::limit_reached));
        const receipt got = co_await comm.async_recv_some(data, {.source = 1});
        BOOST_TEST((got.source == 1 && got.tag == 5 && got.count == 10'000 && data[9'999] == 1 && data[10'000] == 0));
      },
      settings);
}

// The first release let a sender get 8,192 messages ahead of a receive with another tag, so this one must too.
BOOST_AUTO_TEST_CASE(a_fast_producer_waits_and_a_posted_receive_gets_past_its_backlog) {
  constexpr int total = 12'000;
  int produced = 0;
  on_each_link(2, [&](communicator& comm) -> asio::awaitable<void> {
    std::vector<int> data(2048);
    if (comm.rank() == 0) {
      for (produced = 0; produced < total; ++produced) {
        data[0] = produced;
        future<void> sent = comm.async_send(data, 1, {.tag = 1});
        for (int waits = 0; produced > 8192 && produced < 9000 && !sent.ready(); ++waits) {
          if (waits == 50) co_await comm.async_send(buffer_view(), 1, {.tag = 2});
          co_await pause_for(1ms);
        }
        co_await sent;
      }
      co_return;
    }
    co_await comm.async_recv(buffer_view(), 0, {.tag = 2});
    BOOST_TEST((produced > 8192 && produced < 9000));
    for (int number = 0; number < total; ++number) {
      co_await comm.async_recv(data, 0, {.tag = 1});
      require(data[0] == number, "the order was lost");
    }
  });
}

BOOST_AUTO_TEST_CASE(a_cancelled_receive_lets_go_of_its_buffer_and_the_send_succeeds) {
  on_each_link(2, [](communicator& comm) -> asio::awaitable<void> {
    auto data = std::make_unique<std::vector<char>>(32 << 20, static_cast<char>(comm.rank()));
    if (comm.rank() == 1) {
      co_await comm.async_send(*data, 0);
      co_await comm.async_send(std::span(*data).first(1), 0);
      co_return;
    }
    asio::cancellation_signal signal;
    std::optional<error_code> result;
    comm.async_recv(*data, 1, asio::bind_cancellation_slot(signal.slot(), [&](error_code code) { result = code; }));
    while (data->front() == 0) co_await pause_for(0ms);
    signal.emit(asio::cancellation_type::terminal);
    data.reset();
    BOOST_TEST((co_await comm.async_recv_message()).count() == 1U);
    BOOST_TEST((result == errc::cancelled));
  });
}

BOOST_AUTO_TEST_CASE(what_fails_alone_names_its_peer_and_its_data_expires) {
  on_each_link(2, [](communicator& comm) -> asio::awaitable<void> {
    std::vector<int> data(100'000);
    if (comm.rank() == 0) {
      co_await comm.async_send(buffer_view(), 1, {.tag = 9});
      const future<void> small =
          comm.async_send(std::span(data).first(1), 1, {.deadline = in(50ms), .fail_alone = true});
      const failure why = co_await failure_of(comm.async_send(data, 1, {.deadline = in(400ms), .fail_alone = true}));
      BOOST_TEST((why.code == errc::timed_out && why.culprits.at(0).rank == 1), why.message);
    } else {
      co_await comm.async_recv(buffer_view(), 0, {.tag = 9});
    }
    co_await comm.async_barrier();
    if (comm.rank() == 0) co_return;
    co_await pause_for(100ms);
    failure why;
    std::optional<error_code> result;
    comm.async_recv_message({}, {.deadline = in(50ms), .fail_alone = true, .diagnosis = &why},
                            [&](error_code code, const message&) { result = code; });
    while (!result) co_await pause_for(1ms);
    BOOST_TEST((result == errc::timed_out));
    BOOST_TEST(why.message.ends_with("no such message has come"), why.message);
  });
}

BOOST_AUTO_TEST_CASE(a_send_within_the_eager_limit_completes_before_its_receive_starts) {
  options settings = test_options();
  settings.eager_limit = 1 << 20;
  on_each_link(
      2,
      [](communicator& comm) -> asio::awaitable<void> {
        std::vector<char> data(1 << 20, static_cast<char>(comm.rank()));
        if (comm.rank() == 1) co_await comm.async_send(data, 0);
        co_await comm.async_barrier();
        if (comm.rank() == 0) co_await comm.async_recv(data, 1);
        BOOST_TEST(std::ranges::count(data, 1) == std::ssize(data));
      },
      settings);
}

BOOST_AUTO_TEST_CASE(a_close_cancels_receives_that_have_no_deadline_or_whose_source_is_closing) {
  for (const transport link : {transport::shm, transport::tcp}) {
    on_one_context(3, test_options(link), [](communicator& comm) -> asio::awaitable<void> {
      std::vector<future<void>> standing;
      if (comm.rank() != 2) {
        for (const int source : {0, 1, 2}) standing.push_back(comm.async_recv(buffer_view(), source));
        standing.push_back(ignoring_result(comm.async_recv_message({}, {.deadline = in(1h)})));
        standing.push_back(ignoring_result(comm.async_recv_message()));
      }
      future<void> met = comm.async_barrier();
      future<void> closed = comm.async_close();
      co_await met;
      co_await closed;
      for (future<void>& each : standing) {
        const failure why = co_await failure_of(std::move(each));
        BOOST_TEST((why.code == errc::cancelled));
      }
    });
  }
}

BOOST_AUTO_TEST_CASE(ranks_that_close_do_not_wait_for_each_other_to_receive) {
  for (const bool fail_alone : {true, false}) {
    for (const int size : {1, 3}) {
      on_one_context(size, test_options(), [&](communicator& comm) -> asio::awaitable<void> {
        const std::vector<int> data(10'000);
        future<void> sent =
            comm.async_send(data, (comm.rank() + 1) % size, {.deadline = no_deadline, .fail_alone = fail_alone});
        const failure closing = co_await failure_of(comm.async_close());
        const failure why = co_await failure_of(std::move(sent));
        BOOST_TEST((why.code == errc::rank_left && !closing.code == fail_alone), why.message);
      });
    }
  }
}

BOOST_AUTO_TEST_CASE(a_rank_that_closes_does_not_disturb_a_receive_from_any_source) {
  on_one_context(3, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    if (comm.rank() == 2) co_await pause_for(200ms);
    if (comm.rank() != 0) co_return co_await comm.async_send(buffer_view(), 0);
    future<message> from_one = comm.async_recv_message({.source = 1, .tag = 3});
    const message first = co_await comm.async_recv_message();
    const message second = co_await comm.async_recv_message();
    BOOST_TEST(first.source() + second.source() == 3);
    const failure why = co_await failure_of(ignoring_result(std::move(from_one)));
    BOOST_TEST((why.code == errc::rank_left));
    BOOST_TEST(comm.is_open());
  });
}

BOOST_AUTO_TEST_CASE(options_that_do_not_apply_are_refused) {
  on_one_context(1, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    std::array<int, 1> data{};
    group pair;
    pair.all_reduce(data, sum).send(buffer_view(), 0);
    std::vector<std::pair<future<void>, std::string>> calls;
    calls.emplace_back(comm.async_send(data, 0, {.key = 1}), "only a collective has a key");
    calls.emplace_back(comm.async_barrier({.fail_alone = true}), "only if it has a key");
    calls.emplace_back(comm.async_close({.key = 1}), "cannot have a key");
    calls.emplace_back(comm.async_group(pair, {.key = 1}), "a group cannot have a key");
    calls.emplace_back(ignoring_result(comm.async_recover({.key = 1})), "cannot have a key");
    calls.emplace_back(ignoring_result(comm.async_recv_message({}, {.tag = 1})), "give the tag in the rondo::match");
    calls.emplace_back(ignoring_result(comm.async_recv_message({.source = -1})), "the peer is -1");
    for (auto& [pending, words] : calls) {
      const failure why = co_await failure_of(std::move(pending));
      BOOST_TEST((why.code == errc::invalid_argument && why.message.find(words) != std::string::npos), why.message);
    }
    BOOST_TEST(comm.is_open());
  });
}

BOOST_AUTO_TEST_SUITE_END()
