// What a striped link does beyond the suite that every link passes.

#include "net/socket/tcp_status.hpp"
#include "test/net/striped_ends.hpp"

#include <boost/test/unit_test.hpp>

#include <sys/resource.h>
#include <sys/socket.h>

BOOST_AUTO_TEST_SUITE(striped_link_test)

using namespace rondo;
using namespace rondo::detail;
using namespace std::chrono_literals;
using test::striped_ends;
namespace suite = test::link_suite;

std::uint64_t bytes_sent_by(int connection) { return tcp_status::of(connection).bytes_acknowledged; }

void send_and_receive(suite::two_ends& ends, std::size_t size) {
  std::vector<std::byte> payload(size);
  while (!ends.near->try_send({}, payload, lending::forbidden)) continue;
  std::vector<std::byte> inbox(size);
  while (ends.near->unfinished_sends(), ends.far->peek() == nullptr || !ends.far->receive(inbox.data())) continue;
}

BOOST_AUTO_TEST_CASE(nothing_is_lost_while_streams_come_and_go) {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    striped_ends<1> ends;
    ends.random = test::dice(seed);
    std::array ways{suite::stream_of_messages(ends, *ends.near, *ends.far),
                    suite::stream_of_messages(ends, *ends.far, *ends.near)};
    int most_streams = 0;
    while (ways[0].received() < 400 || ways[1].received() < 400) {
      // One that has the number of another takes its place.
      if (ends.random.one_in(20)) test::add_stream(ends, 1 + static_cast<int>(ends.random.below(4)));
      // One that only one end gets is never used.
      if (ends.random.one_in(60)) ends.near->add_stream(5, std::move(test::tcp_pair()[0]));
      suite::stream_of_messages& way = ways.at(ends.random.below(2));
      const bool sends = ends.random.one_in(2);
      for (std::uint64_t burst = ends.random.below(10); burst > 0; --burst) sends ? way.send() : way.receive();
      most_streams = std::max(most_streams, ends.near->gauges()->streams.load());
    }
    BOOST_TEST(most_streams > 1);
  }
}

BOOST_FIXTURE_TEST_CASE(small_messages_keep_to_one_stream_and_large_ones_use_all, striped_ends<3>) {
  for (int count = 0; count < 100; ++count) send_and_receive(*this, 1000);
  BOOST_TEST(bytes_sent_by(handles[1][0]) + bytes_sent_by(handles[2][0]) < 1000U);
  for (int count = 0; count < 30; ++count) send_and_receive(*this, suite::largest);
  for (const auto& each : handles) BOOST_TEST(bytes_sent_by(each[0]) > 4 * suite::largest);
}

BOOST_FIXTURE_TEST_CASE(a_stream_that_is_reset_fails_the_link, striped_ends<3>) {
  // Connecting to no address drops the connection and tells the peer so.
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  BOOST_REQUIRE(::connect(handles[2][0], &nowhere, sizeof nowhere) == 0);
  const auto wait_for_more = [&] {
    while (far->peek() == nullptr) BOOST_REQUIRE(suite::wakes(*far, 10'000));
  };
  BOOST_CHECK_THROW(wait_for_more(), error);
}

// As a proxy does when it loses its other side.
BOOST_FIXTURE_TEST_CASE(so_does_one_that_ends_in_order_without_having_been_retired, striped_ends<3>) {
  BOOST_REQUIRE(::shutdown(handles[2][0], SHUT_WR) == 0);
  const auto wait_for_more = [&] {
    while (far->peek() == nullptr) BOOST_REQUIRE(suite::wakes(*far, 10'000));
  };
  BOOST_CHECK_THROW(wait_for_more(), error);
}

BOOST_FIXTURE_TEST_CASE(a_broken_stream_is_remembered_when_only_the_first_is_left, striped_ends<2>) {
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  BOOST_REQUIRE(::connect(handles[1][0], &nowhere, sizeof nowhere) == 0);
  const auto wait_for_more = [&] {
    while (far->peek() == nullptr) BOOST_REQUIRE(suite::wakes(*far, 10'000));
  };
  BOOST_CHECK_THROW(wait_for_more(), error);
  for (int tries = 0; tries < 3; ++tries) BOOST_CHECK_THROW(far->peek(), error);
  BOOST_TEST(!far->is_delivered());
  BOOST_TEST((far->check_health(detail::clock::now(), 1h).end == link_health::ending::abrupt));
}

BOOST_AUTO_TEST_CASE(the_end_that_dialled_opens_the_streams_that_the_other_wants) {
  std::array<descriptor, 2> sockets = test::tcp_pair();
  suite::two_ends ends;
  ends.near = std::make_unique<striped_link>(std::move(sockets[0]), 4);
  ends.far = std::make_unique<striped_link>(std::move(sockets[1]), 4);
  std::vector<int> dialled;
  ends.far->allow_streams(1, [&](int number) { dialled.push_back(number); });
  send_and_receive(ends, 8);
  BOOST_TEST(dialled.empty());
  send_and_receive(ends, suite::largest);
  BOOST_TEST(dialled == std::vector({1, 2, 3}));
}

// How many streams the tuner has wanted for most of 200 periods, where each can carry 100 and the path `capacity`.
int usual_streams(std::uint64_t capacity) {
  stream_tuner tuner;
  std::vector<int> history;
  for (int period = 0; period < 200; ++period) {
    const int streams = history.emplace_back(tuner.wanted());
    tuner.note_period({streams, 1ms, std::min<std::uint64_t>(100UL * streams, capacity) + (period % 5)});
  }
  BOOST_TEST(std::ranges::count(history, history.back()) > 170);
  return history.back();
}

BOOST_AUTO_TEST_CASE(streams_are_added_only_while_that_helps) {
  BOOST_TEST(usual_streams(100) == 1);
  BOOST_TEST(usual_streams(400) == 4);
  BOOST_TEST(usual_streams(600) == 8);
  BOOST_TEST(usual_streams(100'000) == 16);
}

BOOST_AUTO_TEST_CASE(streams_are_added_at_once_if_send_buffers_are_the_limit_and_late_if_the_path_is_full) {
  stream_tuner strained;
  strained.note_period({1, 50ms, 60'000'000, false});
  BOOST_TEST(strained.wanted() == 2);
  stream_tuner full;
  for (int period = 0; period < 250; ++period) {
    full.note_period({1, 50ms, 60'000'000, true});
    BOOST_REQUIRE(full.wanted() == 1);
  }
}

BOOST_AUTO_TEST_CASE(a_trial_goes_beyond_the_streams_that_the_peer_wants_and_those_of_a_second_card) {
  const auto first_trial = [](sending_period period, int peer_wants) {
    stream_tuner tuner;
    for (int count = 0; count < 10 && tuner.wanted() == 1; ++count) tuner.note_period(period, peer_wants);
    return tuner.wanted();
  };
  BOOST_TEST(first_trial({4, 1ms, 1000, false}, 4) == 8);
  BOOST_TEST(first_trial({2, 1ms, 1000, true}, 1) == 2);
}

BOOST_FIXTURE_TEST_CASE(a_process_that_is_short_of_descriptors_takes_no_more_streams, striped_ends<2>) {
  std::array<descriptor, 2> sockets = test::tcp_pair();
  rlimit usual{};
  BOOST_REQUIRE(::getrlimit(RLIMIT_NOFILE, &usual) == 0);
  const rlimit tight{static_cast<rlim_t>(sockets[0].get()) + 4, usual.rlim_max};
  BOOST_REQUIRE(::setrlimit(RLIMIT_NOFILE, &tight) == 0);
  near->add_stream(2, std::move(sockets[0]));
  ::setrlimit(RLIMIT_NOFILE, &usual);
  char greeting = 0;
  pollfd other_end{sockets[1].get(), POLLIN};
  BOOST_TEST((::poll(&other_end, 1, 10'000) == 1 && ::recv(other_end.fd, &greeting, 1, 0) == 0));
  send_and_receive(*this, suite::largest);
}

BOOST_AUTO_TEST_CASE(a_stream_is_too_slow_only_if_others_are_far_faster_and_the_wait_would_show) {
  BOOST_TEST(is_too_slow(300'000, 30'000'000, 65536, 50ms));
  BOOST_TEST(!is_too_slow(300'000, 600'000, 65536, 50ms));
  BOOST_TEST(!is_too_slow(3'000'000, 30'000'000, 65536, 50ms));
  BOOST_TEST(is_too_slow(3'000'000, 30'000'000, 65536, 1ms));
}

BOOST_AUTO_TEST_CASE(padding_between_messages_is_skipped) {
  std::array<descriptor, 2> sockets = test::tcp_pair();
  suite::two_ends ends;
  stream_link near(std::move(sockets[0]));
  stream_link far(std::move(sockets[1]));
  suite::stream_of_messages way(ends, near, far);
  std::size_t padding = 0;
  while (way.received() < 300) {
    if (ends.random.one_in(20)) padding += near.pad();
    way.send();
    for (std::uint64_t turns = ends.random.below(6); turns > 0; --turns) way.receive();
  }
  BOOST_TEST(padding > 0U);
}

BOOST_AUTO_TEST_SUITE_END()
