// The suite on the links that need no device.

#include "net/shm/shm_link.hpp"
#include "net/tcp/stream_link.hpp"
#include "test/net/link_suite.hpp"
#include "test/net/striped_ends.hpp"
#include "test/support/memory_link.hpp"

#include <boost/mpl/list.hpp>
#include <boost/test/unit_test.hpp>

#include <sys/socket.h>

BOOST_AUTO_TEST_SUITE(link_test)

using namespace rondo;
using namespace rondo::detail;
using detail::link;
namespace suite = test::link_suite;
using suite::largest;
using suite::two_ends;
using suite::wakes;

struct tcp_ends : two_ends {
  tcp_ends() {
    auto sockets = test::tcp_pair();
    // Small buffers, so that messages go in pieces.
    const int bytes = 20000;
    for (const descriptor& each : sockets) ::setsockopt(each.get(), SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
    near = std::make_unique<stream_link>(std::move(sockets[0]));
    far = std::make_unique<stream_link>(std::move(sockets[1]));
  }
};

struct shm_ends : two_ends {
  shm_ends() {
    std::array<int, 2> sockets{};
    BOOST_REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, sockets.data()) == 0);
    const descriptor memory = shm_link::create_memory(largest);
    BOOST_REQUIRE(try_send_file(sockets[0], 0, memory.get()));
    near = std::make_unique<shm_link>(descriptor::adopt(sockets[0]), memory, true, segments);
    far = std::make_unique<shm_link>(descriptor::adopt(sockets[1]), try_receive_file(sockets[1]).value().file, false,
                                     segments);
  }
};

struct memory_ends : two_ends {
  memory_ends() {
    test::memory_link_pair pair = test::make_memory_links(random);
    near = std::move(pair.ends[0]);
    far = std::move(pair.ends[1]);
  }
};

using every_link = boost::mpl::list<tcp_ends, test::striped_ends<1>, test::striped_ends<5>, shm_ends, memory_ends>;
using real_links = boost::mpl::list<tcp_ends, test::striped_ends<1>, test::striped_ends<5>, shm_ends>;

BOOST_AUTO_TEST_CASE_TEMPLATE(messages_arrive_whole_and_in_order_both_ways, Ends, every_link) {
  suite::messages_arrive_whole_and_in_order_both_ways<Ends>();
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_sender_is_held_back_and_woken_and_nothing_is_lost, Ends, every_link) {
  suite::a_sender_is_held_back_and_woken_and_nothing_is_lost<Ends>();
}

BOOST_AUTO_TEST_CASE_TEMPLATE(an_end_whose_messages_were_read_can_send_however_many_it_has_not_read, Ends, real_links) {
  suite::an_end_whose_messages_were_read_can_send_however_many_it_has_not_read<Ends>();
}

BOOST_AUTO_TEST_CASE_TEMPLATE(what_was_sent_outlives_its_sender_and_then_the_end_shows, Ends, every_link) {
  suite::what_was_sent_outlives_its_sender_and_then_the_end_shows<Ends>();
}

BOOST_AUTO_TEST_CASE_TEMPLATE(a_receiver_sleeps_until_a_message_comes, Ends, real_links) {
  suite::a_receiver_sleeps_until_a_message_comes<Ends>();
}

BOOST_FIXTURE_TEST_CASE(a_lent_buffer_is_read_where_it_lies_and_can_be_taken_back, shm_ends) {
  const std::shared_ptr<segment> home = segments->allocate(largest);
  BOOST_REQUIRE(near->try_send({}, {home->data(), largest}, lending::allowed));
  BOOST_TEST(near->unfinished_sends() == 1U);
  BOOST_REQUIRE(far->peek() != nullptr);
  const std::byte* const seen = far->borrow();
  // The owner gives up and reuses its buffer, while the reader is frozen.
  near.reset();
  home->data()[5] = std::byte{42};
  BOOST_TEST((seen[5] == std::byte{42}));
  BOOST_CHECK_THROW(far->release(), error);
}

BOOST_FIXTURE_TEST_CASE(a_send_that_is_refused_does_not_hide_that_a_loan_has_ended, shm_ends) {
  const std::shared_ptr<segment> home = segments->allocate(largest);
  const std::span<const std::byte> payload(home->data(), largest);
  BOOST_REQUIRE(near->try_send({}, payload, lending::allowed));
  while (near->try_send({}, payload, lending::forbidden)) continue;
  BOOST_REQUIRE(near->unfinished_sends() > 0U);
  BOOST_REQUIRE(far->peek() != nullptr);
  far->release();
  BOOST_REQUIRE(!near->try_send({}, payload, lending::forbidden));
  BOOST_TEST(wakes(*near, 0));
  BOOST_TEST(near->unfinished_sends() == 0U);
}

BOOST_AUTO_TEST_CASE(a_length_from_the_wire_is_not_trusted) {
  auto sockets = test::tcp_pair();
  stream_link reader(std::move(sockets[0]));
  const stream_link::header absurd{0, {{}, 0xffff'ffff}};
  BOOST_REQUIRE(::send(sockets[1].get(), &absurd, sizeof absurd, 0) == sizeof absurd);
  const auto read = [&] {
    while (reader.peek() == nullptr) BOOST_REQUIRE(wakes(reader, 10'000));
  };
  BOOST_CHECK_EXCEPTION(read(), error, [](const error& thrown) { return thrown.code() == errc::protocol_error; });
}

BOOST_AUTO_TEST_SUITE_END()
