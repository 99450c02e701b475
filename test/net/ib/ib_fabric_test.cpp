// The RDMA link on imitated adapters, which have quirks and faults that Soft-RoCE lacks.

#include "net/resume/resumable_link.hpp"
#include "test/net/ib/rdma_ends.hpp"
#include "test/support/fake_fabric.hpp"
#include "test/support/seeds.hpp"

BOOST_AUTO_TEST_SUITE(ib_fabric_test)

using namespace rondo;
using namespace rondo::detail;
using namespace std::chrono_literals;
using detail::link;
using test::fake_adapter;
using test::fake_fabric;
using test::rdma_ends;
namespace suite = test::link_suite;
using suite::largest;

struct striped_ends : rdma_ends {
  striped_ends() : rdma_ends({}, 3) {}
};
struct cramped_ends : rdma_ends {
  cramped_ends() : rdma_ends(test::cramped_shape) {}
};

BOOST_AUTO_TEST_CASE(it_passes_the_suite_whatever_the_adapters_quirks) {
  const fake_fabric fabric({{.name = "a", .gigabits = 10, .mislabels_writes = true, .most_inline_bytes = 48},
                            {.name = "b", .is_roce = true, .mislabels_writes = true},
                            {.name = "c"}});
  test::pass_link_suite<rdma_ends>();
  test::pass_link_suite<cramped_ends>();
  test::pass_link_suite<striped_ends>();
}

BOOST_AUTO_TEST_CASE(large_messages_are_plain_writes_that_take_the_rails_in_turn) {
  const fake_fabric fabric({{"a"}, {"b"}, {"c"}});
  striped_ends ends;
  for (int round = 0; round < 6; ++round) {
    for (const std::size_t size : {largest, std::size_t{8}})
      ends.carry(*ends.near, *ends.far, std::vector<std::byte>(size));
  }
  for (const char* const name : {"a", "b", "c"}) {
    BOOST_TEST(fabric.look_at(name).bytes_written == 2 * ring_layout::footprint(largest));
    BOOST_TEST(fabric.look_at(name).bytes_written_with_immediate == 0U);
  }
  BOOST_TEST(fabric.look().regions_with_strict_ordering == 0);
}

// How many of the largest messages a receiver that consumes nothing lets in.
int messages_in_flight(link& from, link& to, std::size_t size) {
  const std::vector<std::byte> payload(size);
  int sent = 0;
  for (int tries = 0; tries < 300; ++tries) {
    sent += from.try_send({}, payload, lending::forbidden);
    to.prepare_sleep();
  }
  return sent;
}

BOOST_AUTO_TEST_CASE(a_ring_grows_to_what_the_ports_rate_needs) {
  for (const auto& [gigabits, messages] : {std::pair{10, 4}, {100, 4 + 8}, {400, 32}}) {
    const fake_fabric fabric({{.name = "a", .gigabits = gigabits}});
    const auto [near, far] = test::rdma_link_maker({}, std::make_shared<memory_registry>()).make();
    BOOST_TEST(messages_in_flight(*near, *far, max_message_size) == messages, gigabits << " Gbit/s");
  }
}

BOOST_AUTO_TEST_CASE(a_ring_that_cannot_grow_stays_as_it_is) {
  for (const std::size_t mebibytes : {3, 12}) {  // Too little for the sender's part, and for the receiver's.
    fake_fabric fabric({{"a"}});
    fabric.limit_pinning(mebibytes << 20U);
    const auto [near, far] = test::rdma_link_maker({}, std::make_shared<memory_registry>()).make();
    BOOST_TEST(messages_in_flight(*near, *far, max_message_size) == 4);
    BOOST_TEST(fabric.look().pinned_bytes < 3U << 20U);
  }
}

BOOST_AUTO_TEST_CASE(deep_rings_stop_at_their_budget) {
  const fake_fabric fabric({{"a"}});
  test::rdma_link_maker maker({}, std::make_shared<memory_registry>());
  std::vector<test::rdma_link_maker::ends> links(36);
  int deep_rings = 0;
  for (auto& ends : links) {
    ends = maker.make();
    deep_rings += messages_in_flight(*ends[0], *ends[1], max_message_size) > 4;
  }
  BOOST_TEST((deep_rings > 20 && deep_rings < 32), deep_rings);
}

BOOST_AUTO_TEST_CASE(links_share_their_queues_and_pin_little_for_small_messages) {
  const fake_fabric fabric({{"a"}, {"b"}});
  test::rdma_link_maker maker({.in_flight = std::uint64_t{1} << 30U}, std::make_shared<memory_registry>());
  std::vector<test::rdma_link_maker::ends> links(60);
  for (auto& ends : links) ends = maker.make(2);
  for (auto& ends : links) rdma_ends::carry(*ends[0], *ends[1], std::vector<std::byte>(988));
  BOOST_TEST(fabric.look().pinned_bytes <= 2 * links.size() * (128 << 10));
  // For each side. The queues of so many deep links have had to be joined by two more.
  BOOST_TEST((fabric.look_at("b").channels == 2 && fabric.look_at("b").completion_queues == 2 * 3));
  BOOST_TEST(fabric.look().surveys == 2 + 2);  // One for each side, and one to open each adapter.
}

BOOST_AUTO_TEST_CASE(a_link_is_woken_by_what_another_has_polled_for_it) {
  const fake_fabric fabric({{"a"}});
  test::rdma_link_maker maker({}, std::make_shared<memory_registry>());
  const std::array links{maker.make(), maker.make()};
  BOOST_REQUIRE(!suite::wakes(*links[0][1], 0));
  BOOST_REQUIRE(links[0][0]->try_send({}, {}, lending::forbidden));
  BOOST_TEST(links[1][1]->peek() == nullptr);
  BOOST_TEST(links[1][1]->prepare_sleep().now);
  BOOST_REQUIRE(links[0][1]->peek() != nullptr);
  links[0][1]->release();

  // What its owner has dealt with keeps nobody awake.
  rdma_ends::carry(*links[0][0], *links[0][1], {});
  for (const auto& ends : links) BOOST_TEST((!ends[0]->prepare_sleep().now && !ends[1]->prepare_sleep().now));
}

BOOST_AUTO_TEST_CASE(silence_is_counted_only_while_something_goes_unacknowledged) {
  fake_fabric fabric({{"a"}});
  const rdma_ends ends;
  const time_point start{1h};
  const auto silence_at = [&](clock::duration time) { return ends.near->check_health(start + time, 1s).silence; };
  fabric.change("a", [](fake_adapter& each) { each.is_cut = true; });
  BOOST_TEST((silence_at(0s) == 0s && silence_at(5s) == 0s));
  BOOST_REQUIRE(ends.near->try_send({}, {}, lending::forbidden));
  BOOST_TEST((silence_at(6s) == 0s && silence_at(9s) == 3s));
  fabric.change("a", [](fake_adapter& each) { each.is_cut = false; });
  BOOST_TEST((silence_at(10s) == 0s));
}

struct mendable_ends : suite::two_ends {
  explicit mendable_ends(ib_shape shape = {.largest_message = largest}, std::size_t window = 16 << 20)
      : maker(shape, segments->registered()) {
    auto [one, other] = maker.make();
    const resumable_link::setup given{window, memory, [] {}};
    near = std::make_unique<resumable_link>(std::move(one), 0, given);
    far = std::make_unique<resumable_link>(std::move(other), 0, given);
  }

  static void resume(link& end, std::unique_ptr<link> carrier) {
    auto& mendable = static_cast<resumable_link&>(end);
    mendable.resume(std::move(carrier), mendable.generation() + 1);
  }

  std::shared_ptr<std::pmr::memory_resource> memory = std::make_shared<std::pmr::unsynchronized_pool_resource>();
  test::rdma_link_maker maker;
};

// Requests land and are acknowledged late, rails overtake each other, and the ends change carriers at different times.
BOOST_AUTO_TEST_CASE(no_seed_loses_or_repeats_a_message_however_often_the_link_is_mended) {
  std::uint64_t mends = 0;
  const std::uint64_t seeds = test::for_each_seed([&](std::uint64_t seed) {
    test::dice random(seed);
    const auto any_adapter = [&](const char* name) {
      return fake_adapter{.name = name,
                          .gigabits = random.pick(std::array{10, 100}),
                          .most_inline_bytes = random.pick(std::array{0U, 100U, 999U})};
    };
    fake_fabric fabric({any_adapter("a"), any_adapter("b"), any_adapter("c")});
    fabric.hold();
    mendable_ends ends({.largest_message = largest, .depth = random.pick(std::array{2U, 5U, 16U})},
                       std::size_t{50'000} << random.below(8));
    ends.random = random;
    std::array ways{suite::stream_of_messages(ends, *ends.near, *ends.far),
                    suite::stream_of_messages(ends, *ends.far, *ends.near)};
    test::rdma_link_maker::ends next;
    for (int steps = 0; ways[0].received() < 30 || ways[1].received() < 30; ++steps) {
      test::insist(steps < 100'000, "the link hangs");
      const std::uint64_t side = random.below(2);
      if (!next[0] && !next[1] && random.one_in(50)) {
        next = ends.maker.make(1 + random.below(3));
        ++mends;
      }
      if (next.at(side) && random.one_in(10)) ends.resume(side == 0 ? *ends.near : *ends.far, std::move(next.at(side)));
      for (std::uint64_t burst = random.below(4); burst > 0; --burst) fabric.step(random.below(1000));
      random.one_in(2) ? ways.at(side).send() : ways.at(side).receive();
    }
  });
  BOOST_TEST_MESSAGE(seeds << " seeds, " << mends << " mends");
  BOOST_TEST((seeds < 10 || mends > seeds));
}

BOOST_AUTO_TEST_CASE(what_went_to_an_end_that_never_opened_is_sent_again) {
  const fake_fabric fabric({{"a"}});
  mendable_ends ends;
  std::vector<std::byte> payload(100, std::byte{7});
  BOOST_REQUIRE((ends.near->try_send({}, payload, lending::forbidden) && ends.near->unfinished_sends() == 0));
  payload.back() = {};
  auto [one, other] = ends.maker.make();
  static_cast<resumable_link&>(*ends.far).carrier().abandon();
  ends.far = std::make_unique<resumable_link>(std::move(other), 1, resumable_link::setup{16 << 20, ends.memory, [] {}});
  ends.resume(*ends.near, std::move(one));
  for (link* const end : {ends.far.get(), ends.near.get()}) end->peek();
  BOOST_TEST((ends.far->peek() != nullptr && ends.far->borrow()[99] == std::byte{7}));
}

BOOST_AUTO_TEST_CASE(a_message_that_a_dying_adapter_took_with_it_is_never_made_up) {
  fake_fabric fabric({{"a"}, {"b"}});
  mendable_ends ends;
  const std::vector<std::byte> payload(100);
  rdma_ends::carry(*ends.far, *ends.near, payload);
  BOOST_REQUIRE((ends.near->try_send({}, payload, lending::forbidden) && ends.near->unfinished_sends() == 0));
  fabric.change("a", [](fake_adapter& each) { each.is_gone = true; });
  auto [one, other] = test::rdma_link_maker({.largest_message = largest}, ends.segments->registered()).make();
  ends.resume(*ends.near, std::move(one));
  ends.resume(*ends.far, std::move(other));
  for (int round = 0; round < 3; ++round) BOOST_TEST((ends.near->peek() == nullptr && ends.far->peek() == nullptr));
  BOOST_TEST(static_cast<resumable_link&>(*ends.near).is_beyond_mending());
}

BOOST_AUTO_TEST_SUITE_END()
