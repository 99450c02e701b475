// Whole jobs on imitated RDMA fabrics.

#include "test/support/fake_fabric.hpp"
#include "test/support/network_namespace.hpp"
#include "test/support/two_hosts.hpp"

BOOST_AUTO_TEST_SUITE(fabric_test)

using namespace rondo;
using namespace rondo::test;
using namespace std::chrono_literals;

// A second without an answer is silence, and a link that has no path is given up after nine.
options impatient(options settings) {
  settings.unreachable_timeout = 10s;
  return settings;
}

constexpr std::size_t many = 8 << 20;
const std::vector<fake_adapter> one_rail{{"a0"}, {"b0"}};
const std::vector<fake_adapter> two_rails{{"a0", 1}, {"a1", 2, false, 100}, {"b0", 1}, {"b1", 2, false, 100}};

void take_down(fake_adapter& each) { each.is_up = false; }
void bring_up(fake_adapter& each) { each.is_up = true; }

BOOST_AUTO_TEST_CASE(decoys_are_tried_once_for_all_communicators) {
  const fake_fabric fabric(
      {{"a0", 7}, {.name = "a1", .has_queue_pairs = false}, {"a2", 1, true}, {"b0", 8}, {"b2", 1, true}});
  for (int job = 0; job < 2; ++job) {
    two_hosts hosts;
    hosts.all_reduce(100'000);
    BOOST_TEST((hosts.runs_on(0, "on a2 port 1, RoCE v2") && hosts.runs_on(1, "on b2 port 1")));
    BOOST_TEST((fabric.look_at("a0").queue_pairs_made == 1 && hosts.log.empty()), hosts.log);
  }
}

BOOST_AUTO_TEST_CASE(both_ends_use_the_same_rails) {
  const fake_fabric fabric({{"a0", 1}, {"a1", 2}, {"a2", 3}, {"a3", 4}, {"b0", 2}, {"b1", 1}, {"b2", 4}, {"b3", 3}});
  two_hosts hosts;
  hosts.all_reduce(many);
  BOOST_TEST(hosts.runs_on(0, ", and on a"));
  int busy_rails = 0;
  for (const auto& [here, there] : {std::pair{"a0", "b1"}, {"a1", "b0"}, {"a2", "b3"}, {"a3", "b2"}})
    busy_rails += fabric.look_at(here).bytes_written > many && fabric.look_at(there).bytes_written > many;
  BOOST_TEST(busy_rails == 2);
}

BOOST_AUTO_TEST_CASE(a_slow_neighbour_is_waited_for) {
  fake_fabric fabric({{.name = "a0", .is_roce = true, .connect_timeouts = 1}, {"b0", 0, true}});
  for (int job = 0; job < 2; ++job) {  // In the trial, and then in the link itself.
    two_hosts hosts;
    hosts.all_reduce(10);
    BOOST_TEST((hosts.link_of(0).link == transport::ib && fabric.look_at("a0").connect_timeouts == 0));
    fabric.change("a0", [](fake_adapter& each) { each.connect_timeouts = 4; });
  }
}

BOOST_AUTO_TEST_CASE(the_trial_finds_out_an_adapter_that_garbles_immediate_data) {
  const fake_fabric fabric({{"a0"}, {.name = "b0", .drops_immediate_data = true}});
  two_hosts hosts;
  hosts.all_reduce(10'000);
  BOOST_TEST((hosts.link_of(0).link == transport::tcp && hosts.runs_on(0, "arrived garbled")));
}

BOOST_AUTO_TEST_CASE(the_partition_is_the_first_with_full_membership_unless_one_is_named) {
  const std::vector<std::uint16_t> keys{0x7fff, 0x8000, 0x8012, 0x8034};
  const fake_fabric fabric({{.name = "a0", .pkeys = keys}, {.name = "b0", .pkeys = keys}});
  for (const auto& [index, words] : {std::pair{-1, "partition key 0x8012"},
                                     {3, "partition key 0x8034"},
                                     {0, "got no answer"},
                                     {1, "no partition key at the index RONDO_IB_PKEY=1"}}) {
    options settings = with_fallback();
    settings.ib_pkey = index;
    two_hosts hosts(settings);
    hosts.all_reduce(10);
    BOOST_TEST(hosts.runs_on(0, words), hosts.link_of(0).link_reason);
  }
}

BOOST_AUTO_TEST_CASE(one_host_may_disable_rdma) {
  const fake_fabric fabric(one_rail);
  two_hosts hosts(with_fallback(), [](options& settings) { settings.ib_disable = true; });
  hosts.all_reduce(10);
  BOOST_TEST((hosts.link_of(0).link == transport::tcp && hosts.runs_on(0, "NCCL_IB_DISABLE is set")));
}

BOOST_AUTO_TEST_CASE(a_port_that_fails_in_any_way_leaves_the_link_to_another) {
  for (void (*const fault)(fake_adapter&) : {take_down, +[](fake_adapter& each) { each.is_cut = true; }}) {
    fake_fabric fabric(two_rails);
    two_hosts hosts(impatient(test_options(transport::ib)));
    hosts.all_reduce(many, [&] { fabric.change("b0", fault); });
    BOOST_TEST((hosts.runs_on(0, "it was mended; on a1") && hosts.runs_on(1, "it was mended; on b1")), hosts.log);
    BOOST_TEST(hosts.link_of(0).links_mended > 0U);
  }
}

BOOST_AUTO_TEST_CASE(an_idle_link_outlives_its_adapter) {
  fake_fabric fabric(two_rails);
  two_hosts hosts(test_options(transport::ib));
  hosts.all_reduce(10);
  fabric.change("a0", [](fake_adapter& each) { each.is_gone = true; });
  hosts.all_reduce(100'000);
  BOOST_TEST(hosts.runs_on(0, "on a1"));
}

// Ranks of different sites take each other for other hosts.
options on_other_hosts(options settings) {
  settings.site = "here";
  settings.network = network_model();
  return settings;
}
void at_other_site(options& settings) { settings.site = "there"; }

BOOST_AUTO_TEST_CASE(a_link_goes_on_over_tcp_and_returns_with_its_port) {
  for (const bool is_remote : {false, true}) {
    fake_fabric fabric(one_rail);
    const options settings = impatient(with_fallback());
    two_hosts hosts = is_remote ? two_hosts(on_other_hosts(settings), at_other_site) : two_hosts(settings);
    hosts.all_reduce(many, [&] { fabric.change("a0", take_down); });
    BOOST_TEST((hosts.link_of(1).link == transport::tcp && hosts.log.find("now over tcp") != std::string::npos),
               hosts.log);
    fabric.change("a0", bring_up);
    for (int rounds = 0; hosts.link_of(0).link != transport::ib; ++rounds) {
      BOOST_REQUIRE(rounds < 6000);
      hosts.all_reduce(100'000);
      hosts.run_for(10ms);
    }
    hosts.all_reduce(100'000);
  }
}

BOOST_AUTO_TEST_CASE(a_short_loss_of_the_port_that_control_shares_loses_nothing) {
  in_network_namespace([] {
    fake_fabric fabric(one_rail);
    two_hosts hosts(on_other_hosts(impatient(with_fallback())), at_other_site);
    hosts.all_reduce(many, [&] {
      fabric.change("a0", take_down);
      run_command("ip link set lo down");
      hosts.run_for(2s);
      fabric.change("a0", bring_up);
      run_command("ip link set lo up");
    });
    BOOST_TEST(hosts.link_of(0).links_mended > 0U);
  });
}

BOOST_AUTO_TEST_CASE(links_that_open_together_share_one_trial) {
  const fake_fabric fabric({{.name = "a0", .is_cut = true}, {"a1"}});
  on_one_context(4, with_fallback(), [](communicator& comm) -> asio::awaitable<void> {
    const std::array<int, 4> own{};
    std::array<int, 4> all{};
    co_await comm.async_all_to_all(own, all);
  });
  BOOST_TEST(fabric.look_at("a0").queue_pairs_made == 2);  // One for each end.
}

BOOST_AUTO_TEST_CASE(without_tcp_a_link_waits_for_its_port) {
  fake_fabric fabric(one_rail);
  two_hosts hosts(test_options(transport::ib));
  hosts.all_reduce(many, [&] {
    fabric.change("a0", take_down);
    hosts.run_for(700ms);
    fabric.change("a0", bring_up);
  });
  BOOST_TEST(hosts.runs_on(0, "it was mended; on a0"));
}

BOOST_AUTO_TEST_CASE(without_tcp_a_port_that_stays_down_is_named) {
  fake_fabric fabric(one_rail);
  options settings = test_options(transport::ib);
  settings.unreachable_timeout = 2s;
  two_hosts hosts(settings);
  BOOST_CHECK_EXCEPTION(
      hosts.all_reduce(many, [&] { fabric.change("a0", take_down); }), error, [](const error& thrown) {
        return thrown.code() == errc::rdma_failed &&
               std::string_view(thrown.what()).find("a0 port 1: it is down") != std::string_view::npos;
      });
}

BOOST_AUTO_TEST_CASE(a_link_that_cannot_pin_its_ring_goes_on_over_tcp) {
  for (const std::size_t kibibytes : {500, 1500}) {  // Too little for the sender's part, and for the receiver's.
    fake_fabric fabric(one_rail);
    fabric.limit_pinning(kibibytes << 10U);
    two_hosts hosts;
    hosts.all_reduce(10);
    BOOST_TEST((hosts.link_of(0).link == transport::ib));
    hosts.all_reduce(1 << 20);
    BOOST_TEST((hosts.link_of(0).link == transport::tcp && hosts.runs_on(0, "RLIMIT_MEMLOCK")), hosts.log);
  }
}

BOOST_AUTO_TEST_CASE(ranks_on_threads_share_queues_while_ports_come_and_go) {
  fake_fabric fabric({{"a0"}, {"a1"}});
  options settings = with_fallback();
  settings.log_level = log_level::off;
  std::atomic<std::uint64_t> mends = 0;
  on_threads(4, settings, [&](communicator& comm) -> asio::awaitable<void> {
    for (int round = 0; round < 24; ++round) {
      const std::size_t count = std::size_t{1} << (2U * (round % 8));
      const std::vector<int> own(4 * count, comm.rank() + round);
      std::vector<int> all(own.size());
      future<void> done = comm.async_all_to_all(own, all);
      if (comm.rank() == 0 && round % 4 == 3) {
        fabric.change(round % 8 == 3 ? "a1" : "a0", bring_up);
        fabric.change(round % 8 == 3 ? "a0" : "a1", take_down);
      }
      co_await done;
      for (std::size_t index = 0; index < all.size(); ++index)
        require(std::cmp_equal(all[index], (index / count) + round), "a block is garbled");
    }
    mends += comm.stats().links_mended;
  });
  BOOST_TEST(mends > 0U);
}

BOOST_AUTO_TEST_SUITE_END()
