// Which ports two hosts use, on the kinds of cluster that are common.

#include "net/ib/rail_choice.hpp"

#include "test/support/expect_error.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

BOOST_AUTO_TEST_SUITE(rail_choice_test)

using namespace rondo;
using namespace rondo::detail;
using namespace std::chrono_literals;

struct wired_port {
  const char* name;
  /// Only ports on the same network reach each other, and none on 0.
  std::uint8_t network;
  std::uint64_t gigabits = 400;
  bool is_roce = false;
};
using host = std::vector<wired_port>;

struct caller {
  /// Returns the rails as `own>peer`.
  std::string call(const host& other, std::uint8_t host_number, local_position position = {0, 8},
                   bool is_mending = false) {
    const std::vector<port_address> here = addresses_of(own, 0);
    const std::vector<port_address> there = addresses_of(other, host_number);
    const time_point since = is_mending ? now += 1s : time_point::min();
    for (rounds = 0;; ++rounds) {
      const rail_choice next = choose_rails(here, there, position, memory, since, now);
      std::vector<std::string> rails;
      for (const auto [from, to] : next.pairs) {
        rails.push_back(fmt::format("{}>{}", own[from].name, other[to].name));
        if (!next.is_trial) continue;
        const bool works =
            own[from].network != 0 && own[from].network != cut_network && own[from].network == other[to].network;
        failed_trials += !works;
        memory.record(here[from], there[to], works ? std::nullopt : std::optional(failure{{}, rails.back()}), now);
      }
      if (!next.is_trial) return fmt::to_string(fmt::join(rails, " "));
    }
  }

  static std::vector<port_address> addresses_of(const host& ports, std::uint8_t host_number) {
    std::vector<port_address> all;
    for (const wired_port& each : ports) {
      all.push_back({.adapter = each.name,
                     .is_roce = each.is_roce,
                     .gid = {10, each.network, host_number},
                     .prefix_length = static_cast<std::uint8_t>(each.is_roce ? 16 : 0),
                     .bits_per_second = each.gigabits});
    }
    return all;
  }

  host own;
  path_memory memory;
  time_point now{1h};
  int cut_network = 0;
  int rounds = 0;
  int failed_trials = 0;
};

BOOST_AUTO_TEST_CASE(fast_roce_cards_come_before_the_slow_infiniband_ports_of_nvswitches) {
  caller hgx{{{"switch0", 0, 100}, {"switch1", 0, 100}, {"card0", 1, 400, true}, {"card1", 2, 400, true}}};
  BOOST_TEST(hgx.call(hgx.own, 1, {3, 8}) == "card1>card1");
  BOOST_TEST((hgx.rounds == 1 && hgx.failed_trials == 0));
}

BOOST_AUTO_TEST_CASE(a_dead_end_costs_one_trial_and_leaves_the_rotation) {
  caller rank{{{"decoy", 0}, {"rail0", 1}, {"rail1", 2}}};
  BOOST_TEST(rank.call(rank.own, 1, {0, 2}) == "rail0>rail0");
  BOOST_TEST(rank.call(rank.own, 1, {1, 2}) == "rail1>rail1");
  BOOST_TEST(rank.rounds == 0);
  BOOST_TEST(rank.call(rank.own, 2, {2, 3}) == "rail0>rail0");
  BOOST_TEST(rank.failed_trials == 1);
}

BOOST_AUTO_TEST_CASE(the_other_kind_is_tried_and_a_dead_end_is_the_last_resort) {
  caller rank{{{"ib", 1}, {"roce", 2, 400, true}}};
  BOOST_TEST(rank.call({{"ib", 9}, {"roce", 2, 400, true}}, 1) == "roce>roce");
  BOOST_TEST(rank.call({{"ib", 1}}, 2) == "ib>ib");
  BOOST_TEST(rank.call(rank.own, 3) == "ib>ib");
}

BOOST_AUTO_TEST_CASE(a_host_with_slower_adapters_casts_no_doubt_on_a_port) {
  caller rank{{{"fast", 1}, {"slow", 2, 25}}};
  BOOST_TEST(rank.call({{"fast", 2, 25}}, 1) == "slow>fast");
  BOOST_TEST(rank.call(rank.own, 2) == "fast>fast");
}

BOOST_AUTO_TEST_CASE(rails_are_told_by_subnet_or_name_and_else_by_trying) {
  for (const bool is_roce : {true, false}) {
    caller rank{{{"a", 1, 400, is_roce}, {"b", 2, 400, is_roce}}};
    BOOST_TEST(rank.call({{"a", 2, 400, is_roce}, {"b", 1, 400, is_roce}}, 1, {0, 1}) == "a>b b>a");
    BOOST_TEST(rank.failed_trials == (is_roce ? 0 : 2));
  }
  caller rank{{{"a", 1}, {"b", 2}}};
  BOOST_TEST(rank.call({{"b", 2}}, 1) == "b>b");
  BOOST_TEST(rank.failed_trials == 0);
}

BOOST_AUTO_TEST_CASE(ranks_share_out_more_adapters_than_they_are) {
  caller rank{{{"a", 1}, {"b", 2}, {"c", 3}, {"d", 4}, {"storage", 5, 200}}};
  BOOST_TEST(rank.call(rank.own, 1, {0, 1}) == "a>a b>b c>c d>d");
  BOOST_TEST(rank.call(rank.own, 1, {1, 2}) == "b>b d>d");
  BOOST_TEST(rank.call(rank.own, 1, {2, 3}) == "c>c");
  BOOST_TEST(rank.call(rank.own, 1, {5, 8}) == "b>b");
}

BOOST_AUTO_TEST_CASE(mending_tries_afresh_and_an_outage_is_forgotten) {
  caller rank{{{"a", 1}, {"b", 2}}};
  const host peer = rank.own;
  BOOST_TEST(rank.call(peer, 1) == "a>a");
  rank.cut_network = 1;
  BOOST_TEST(rank.call(peer, 1, {0, 8}, true) == "b>b");
  rank.cut_network = 0;
  BOOST_TEST(rank.call(peer, 1) == "b>b");
  rank.now += 2min;
  BOOST_TEST(rank.call(peer, 1) == "a>a");
}

BOOST_AUTO_TEST_CASE(one_rail_whose_names_agree_does_not_hide_the_others) {
  caller rank{{{"a", 1}, {"b", 2}, {"c", 3}}};
  BOOST_TEST(rank.call({{"a", 1}, {"b", 0}, {"c", 2}, {"d", 3}}, 1, {0, 1}) == "a>a b>c c>d");
}

BOOST_AUTO_TEST_CASE(hosts_with_no_rail_are_told_why_and_tried_ever_more_rarely) {
  caller rank{{{"a", 1}}};
  for (const auto& [pause, trials] : {std::pair{0s, 2}, {59s, 2}, {2s, 3}, {200s, 3}, {60s, 4}}) {
    rank.now += pause;
    test::expect_error([&] { rank.call({{"a", 3}}, 1); }, errc::rdma_failed, {"no pair of ports works (a>a)"});
    BOOST_TEST(rank.failed_trials == trials);
  }
  test::expect_error([&] { rank.call({{"a", 1, 400, true}}, 2); }, errc::rdma_failed, {"only InfiniBand"});
}

BOOST_AUTO_TEST_SUITE_END()
