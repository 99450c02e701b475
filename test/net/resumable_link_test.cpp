// A resumable link over real connections, plain and encrypted. The simulation breaks it in many more ways.

#include "net/resume/resumable_link.hpp"

#include "net/tcp/striped_link.hpp"
#include "test/net/link_suite.hpp"
#include "test/support/tcp_pair.hpp"

#include <boost/mpl/list.hpp>
#include <boost/test/unit_test.hpp>

#include <sys/socket.h>

BOOST_AUTO_TEST_SUITE(resumable_link_test)

using namespace rondo;
using namespace rondo::detail;
using detail::link;
namespace suite = test::link_suite;

template <std::size_t Window, bool Encrypts>
struct resumable_ends : suite::two_ends {
  resumable_ends() {
    auto [one, other] = carriers();
    const resumable_link::setup given{Window, std::make_shared<std::pmr::unsynchronized_pool_resource>(), [] {}};
    near = std::make_unique<resumable_link>(std::move(one), 0, given);
    far = std::make_unique<resumable_link>(std::move(other), 0, given);
  }

  std::array<std::unique_ptr<link>, 2> carriers() {
    std::array<std::unique_ptr<link>, 2> made;
    handles.clear();
    for (int number = 0; number < 3; ++number) {
      std::array<byte_stream, 2> sockets = test::stream_pair(Encrypts);
      for (const int side : {0, 1}) {
        handles.push_back(sockets.at(side).get());
        if (number == 0) {
          made.at(side) = std::make_unique<striped_link>(std::move(sockets.at(side)), 3);
        } else {
          made.at(side)->add_stream(number, std::move(sockets.at(side)));
        }
      }
    }
    return made;
  }

  void mend() {
    auto [one, other] = carriers();
    ++generation;
    static_cast<resumable_link&>(*near).resume(std::move(one), generation);
    static_cast<resumable_link&>(*far).resume(std::move(other), generation);
  }

  std::vector<int> handles;
  std::uint32_t generation = 0;
};

using all_ends =
    boost::mpl::list<resumable_ends<16 << 20, false>, resumable_ends<100'000, false>, resumable_ends<1 << 20, true>>;

BOOST_AUTO_TEST_CASE_TEMPLATE(it_passes_the_suite, Ends, all_ends) {
  suite::messages_arrive_whole_and_in_order_both_ways<Ends>();
  suite::a_sender_is_held_back_and_woken_and_nothing_is_lost<Ends>();
  suite::an_end_whose_messages_were_read_can_send_however_many_it_has_not_read<Ends>();
}

// Connecting to no address drops the connection with all that it holds, and tells the peer so.
void reset(int connection) {
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  BOOST_REQUIRE(::connect(connection, &nowhere, sizeof nowhere) == 0);
}

BOOST_AUTO_TEST_CASE_TEMPLATE(nothing_is_lost_or_repeated_whenever_a_stream_is_reset, Ends, all_ends) {
  Ends ends;
  std::array ways{suite::stream_of_messages(ends, *ends.near, *ends.far),
                  suite::stream_of_messages(ends, *ends.far, *ends.near)};
  bool is_broken = false;
  while (ways[0].received() < 600 || ways[1].received() < 600) {
    if (ends.random.one_in(is_broken ? 4 : 30)) {
      is_broken ? ends.mend() : reset(ends.random.pick(ends.handles));
      is_broken = !is_broken;
    }
    suite::stream_of_messages& way = ways.at(ends.random.below(2));
    const bool sends = ends.random.one_in(2);
    for (std::uint64_t burst = ends.random.below(10); burst > 0; --burst) sends ? way.send() : way.receive();
  }
  BOOST_TEST(ends.generation > 10U);
}

using plain_ends = resumable_ends<100'000, false>;

BOOST_FIXTURE_TEST_CASE(a_sender_keeps_no_more_than_its_window, plain_ends) {
  const std::vector<std::byte> payload(10'000);
  int sent = 0;
  for (int tries = 0; tries < 100; ++tries) sent += near->try_send({}, payload, lending::forbidden);
  BOOST_TEST(sent == 10);
}

BOOST_FIXTURE_TEST_CASE(what_has_arrived_is_read_even_after_the_sender_is_given_up, plain_ends) {
  const std::vector<std::byte> payload(100, std::byte{9});
  BOOST_REQUIRE(near->try_send({}, payload, lending::forbidden));
  while (!near->is_delivered()) continue;
  reset(handles[0]);
  static_cast<resumable_link&>(*far).give_up({errc::rank_died, "gone"});
  std::vector<std::byte> inbox(100);
  BOOST_TEST((far->peek() != nullptr && far->receive(inbox.data()) && inbox == payload));
  test::expect_error([&] { far->peek(); }, errc::rank_died);
}

BOOST_FIXTURE_TEST_CASE(so_is_the_rest_of_a_message_of_which_a_part_has_been_read, plain_ends) {
  // More than one write takes.
  const std::vector<std::byte> payload(140'000, std::byte{9});
  std::vector<std::byte> inbox(payload.size());
  BOOST_REQUIRE(near->try_send({}, payload, lending::forbidden));
  while (far->peek() == nullptr) continue;
  while (inbox[130'000] != payload[0]) BOOST_REQUIRE(!far->receive(inbox.data()));
  while (near->unfinished_sends() > 0 || !near->is_delivered()) continue;
  auto& receiver = static_cast<resumable_link&>(*far);
  receiver.set_input_aside();
  receiver.resume(std::move(carriers()[1]), 1);
  BOOST_TEST((far->receive(inbox.data()) && inbox == payload));
}

BOOST_FIXTURE_TEST_CASE(a_goodbye_ends_it_and_is_no_breakage, plain_ends) {
  BOOST_REQUIRE(near->drain());
  const auto wait_for_more = [&] {
    while (far->peek() == nullptr) BOOST_REQUIRE(suite::wakes(*far, 10'000));
  };
  test::expect_error(wait_for_more, errc::connection_ended);
  BOOST_TEST(!static_cast<resumable_link&>(*far).breakage());
}

BOOST_AUTO_TEST_SUITE_END()
