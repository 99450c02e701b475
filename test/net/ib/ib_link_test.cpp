// The RDMA link, between two queue pairs of this host's device.

#include "test/net/ib/rdma_ends.hpp"
#include "test/support/rdma.hpp"

#include <sys/mman.h>

BOOST_AUTO_TEST_SUITE(ib_link_test)

using namespace rondo;
using namespace rondo::detail;
using detail::link;
namespace suite = test::link_suite;
using suite::largest;
using suite::wakes;
using test::rdma_ends;

struct cramped_rdma_ends : rdma_ends {
  cramped_rdma_ends() : rdma_ends(test::cramped_shape) {}
};

BOOST_AUTO_TEST_CASE(it_passes_the_suite) {
  if (!test::has_rdma()) return;
  test::pass_link_suite<rdma_ends>();
  test::pass_link_suite<cramped_rdma_ends>();
}

// Each size at which the way changes, and with one message at a time, so that only explicit credit keeps it going.
BOOST_AUTO_TEST_CASE(every_way_of_sending_works_with_the_least_depth) {
  if (!test::has_rdma()) return;
  rdma_ends ends({.depth = 1, .longest_write = 4096});
  const std::shared_ptr<segment> home = ends.segments->allocate(largest);
  std::vector<std::byte> plain(largest);
  for (const std::size_t size : {0UL, 184UL, 185UL, 988UL, 989UL, 4032UL, 4033UL, 4096UL, 4097UL, 8192UL, largest}) {
    for (const std::span payload : {std::span(plain).first(size), std::span(home->data(), size)}) {
      std::ranges::generate(payload, [&] { return static_cast<std::byte>(ends.random.below(256)); });
      BOOST_TEST(std::ranges::equal(ends.carry(*ends.near, *ends.far, payload), payload), size);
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
  BOOST_TEST((ends.carry(*ends.near, *ends.far, payload)[0] == std::byte{1}));

  BOOST_REQUIRE(::mmap(memory.data(), largest, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                       0) == memory.data());
  payload[0] = std::byte{2};
  BOOST_TEST((ends.carry(*ends.near, *ends.far, payload)[0] == std::byte{1}));
  registration.reset();
  BOOST_TEST((ends.carry(*ends.near, *ends.far, payload)[0] == std::byte{2}));
}

BOOST_AUTO_TEST_CASE(a_failed_queue_pair_wakes_its_owner_and_takes_no_more_writes) {
  if (!test::has_rdma()) return;
  rdma_ends ends({}, 1, {.ib_timeout = 14});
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

  BOOST_REQUIRE(ends.far->try_send({}, {}, lending::forbidden));
  expect_failure(*ends.far, [&] { return ends.far->unfinished_sends() > 0; }, "a send completed with status 12 (");
}

BOOST_AUTO_TEST_SUITE_END()
