// The RDMA link, between two queue pairs of this host's device.

#include "net/ib/ib_factory.hpp"
#include "runtime/async/io_core.hpp"
#include "test/net/link_suite.hpp"
#include "test/support/rdma.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_future.hpp>
#include <boost/mpl/list.hpp>

#include <sys/mman.h>

#include <future>

BOOST_AUTO_TEST_SUITE(ib_link_test)

using namespace rondo;
using namespace rondo::detail;
using detail::link;
namespace suite = test::link_suite;
using suite::largest;
using suite::wakes;

// The near end sends segments where they lie, and the far end copies them. Both outlive their context.
struct rdma_ends : suite::two_ends {
  explicit rdma_ends(ib_shape shape = {}, const options& settings = {}) {
    shape.largest_message = largest;
    shape.retries_if_unready = 0;
    asio::io_context io;
    rondo::socket listener(io.get_executor());
    rondo::socket caller(io.get_executor());
    listener.listen(address::loopback(address_family::ipv4));
    auto accepted = std::async([&] { return listener.accept(); });
    caller.connect(listener.local_address());

    ib_factory calling{io.get_executor(), settings, {}, segments->registered(), 0, shape};
    ib_factory answering{io.get_executor(), settings, {}, std::make_shared<memory_registry>(), 0, shape};
    const link_factory::attempt call = calling.dial();
    auto called = asio::co_spawn(io, call.set_up(std::move(caller)), asio::use_future);
    auto answered = asio::co_spawn(io, answering.answer(accepted.get()), asio::use_future);
    for (const auto* each : {&called, &answered}) {
      while (each->wait_for(std::chrono::seconds(0)) != std::future_status::ready) io.run_one();
    }
    near = called.get();
    near_queues = &dynamic_cast<ib_link&>(*near).endpoint().queues();
    far = answered.get();
  }

  std::vector<std::byte> carry(std::span<const std::byte> payload) {
    BOOST_REQUIRE(near->try_send({}, payload, lending::forbidden));
    while (near->unfinished_sends() > 0) BOOST_REQUIRE(wakes(*near, 10'000));
    while (far->peek() == nullptr) BOOST_REQUIRE(wakes(*far, 10'000));
    std::vector<std::byte> arrived(far->peek()->size);
    BOOST_REQUIRE(far->receive(arrived.data()));
    return arrived;
  }

  verbs::queue_pair* near_queues = nullptr;
};

struct cramped_rdma_ends : rdma_ends {
  cramped_rdma_ends() : rdma_ends({.depth = 2, .longest_write = 20'000, .inline_bytes = 0}) {}
};

using every_shape = boost::mpl::list<rdma_ends, cramped_rdma_ends>;

BOOST_AUTO_TEST_CASE_TEMPLATE(it_passes_the_suite, Ends, every_shape) {
  if (!test::has_rdma()) return;
  suite::messages_arrive_whole_and_in_order_both_ways<Ends>();
  suite::a_sender_is_held_back_and_woken_and_nothing_is_lost<Ends>();
  suite::an_end_whose_messages_were_read_can_send_however_many_it_has_not_read<Ends>();
  suite::what_was_sent_outlives_its_sender_and_then_the_end_shows<Ends>();
  suite::a_receiver_sleeps_until_a_message_comes<Ends>();
}

// Each size at which the way changes, and with one message at a time, so that only explicit credit keeps it going.
BOOST_AUTO_TEST_CASE(every_way_of_sending_works_with_the_least_depth) {
  if (!test::has_rdma()) return;
  rdma_ends ends({.depth = 1, .longest_write = 4096});
  const std::shared_ptr<segment> home = ends.segments->allocate(largest);
  std::vector<std::byte> plain(largest);
  for (const std::size_t size : {0UL, 220UL, 221UL, 988UL, 989UL, 4032UL, 4033UL, 4096UL, 4097UL, 8192UL, largest}) {
    for (const std::span payload : {std::span(plain).first(size), std::span(home->data(), size)}) {
      std::ranges::generate(payload, [&] { return static_cast<std::byte>(ends.random.below(256)); });
      while (!ends.near->try_send({}, payload, lending::forbidden)) BOOST_REQUIRE(wakes(*ends.near, 10'000));
      while (ends.near->unfinished_sends() > 0) BOOST_REQUIRE(wakes(*ends.near, 10'000));
      while (ends.far->peek() == nullptr) BOOST_REQUIRE(wakes(*ends.far, 10'000));
      BOOST_TEST(std::ranges::equal(std::span(ends.far->borrow(), ends.far->peek()->size), payload), size);
      ends.far->release();
    }
  }
}

// An adapter reads the pages that it pinned, whatever is mapped at their address now.
BOOST_AUTO_TEST_CASE(registered_memory_is_sent_where_it_lies_until_the_registration_ends) {
  if (!test::has_rdma()) return;
  rdma_ends ends;
  const mapping memory = mapping::prefaulted(largest);
  const std::span<std::byte> payload(memory.data(), 5000);
  std::shared_ptr<void> registration = ends.segments->registered()->add({memory.data(), largest});
  payload[0] = std::byte{1};
  BOOST_TEST((ends.carry(payload)[0] == std::byte{1}));

  BOOST_REQUIRE(::mmap(memory.data(), largest, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                       0) == memory.data());
  payload[0] = std::byte{2};
  BOOST_TEST((ends.carry(payload)[0] == std::byte{1}));
  registration.reset();
  BOOST_TEST((ends.carry(payload)[0] == std::byte{2}));
}

BOOST_AUTO_TEST_CASE(a_failed_queue_pair_wakes_its_owner_and_takes_no_more_writes) {
  if (!test::has_rdma()) return;
  rdma_ends ends({}, {.ib_timeout = 14});
  const std::string device = ends.near_queues->adapter()->name();
  const auto expect_failure = [&](link& end, auto is_waiting, const std::string& words) {
    const auto wait = [&] {
      while (is_waiting()) BOOST_REQUIRE(wakes(end, 60'000));
    };
    test::expect_error(wait, errc::rdma_failed, {device + " port ", words});
  };

  BOOST_REQUIRE(!wakes(*ends.near, 0));
  ends.near_queues->fail("a fatal event");
  expect_failure(*ends.near, [&] { return ends.near->peek() == nullptr; }, "the device reported: a fatal event");

  const std::vector<std::byte> payload(largest);
  BOOST_REQUIRE(ends.far->try_send({}, payload, lending::forbidden));
  expect_failure(*ends.far, [&] { return ends.far->unfinished_sends() > 0; }, "a send completed with status 12 (");
}

BOOST_AUTO_TEST_SUITE_END()
