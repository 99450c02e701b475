#include "collectives/algorithms/cost_model.hpp"
#include "test/support/plan_checker.hpp"
#include "test/support/random_problem.hpp"
#include "test/support/skip.hpp"

#include <boost/test/unit_test.hpp>
#include <fmt/core.h>

#include <algorithm>

BOOST_AUTO_TEST_SUITE(algorithms_test)

using namespace rondo;
using namespace rondo::detail;
using namespace rondo::test;

topology even_hosts(int hosts, int each) {
  std::vector<std::uint64_t> keys(static_cast<std::size_t>(hosts) * each);
  for (std::size_t rank = 0; rank < keys.size(); ++rank) keys[rank] = rank % hosts;
  return topology(keys);
}

std::vector<plan> plans_for(algorithm method, std::span<const problem> shapes, const topology& layout,
                            const pacing& pace) {
  std::vector<plan> plans;
  plans.reserve(shapes.size());
  for (int rank = 0; rank < layout.size(); ++rank) plans.push_back(make_plan(method, shapes[rank], layout, rank, pace));
  return plans;
}

plan_figures check_all_reduce(algorithm method, const topology& layout, std::uint64_t count, std::uint64_t chunk) {
  const std::vector<problem> shapes(layout.size(), {.count = count});
  return check_plans(shapes, plans_for(method, shapes, layout, {chunk}), layout);
}

void prove(algorithm method, collective kind, int size, std::uint64_t seed) {
  dice random(seed);
  const topology layout = random_topology(random, size);
  const std::uint64_t chunk = 1 + random.below(3);
  const bool cut_among_ranks =
      method != algorithm::one_shot && (kind == collective::all_reduce || kind == collective::reduce);
  const std::vector<problem> shapes = random_problems(random, kind, size, chunk * 7 * (cut_among_ranks ? size : 1));
  // Only one-shot is given blocks whose sizes other ranks do not know.
  if (method != algorithm::one_shot && !shapes[0].output_counts.empty()) return;
  pacing pace{chunk, mixes_links(method, kind) ? chunk : 1 + random.below(chunk),
              random.one_in(2) ? 0 : random.below(14 * chunk)};
  pace.in_flight_within_site = random.below(pace.in_flight + 1);
  BOOST_TEST_CONTEXT(to_string(method) << ' ' << to_string(kind) << " on " << size << " ranks, seed " << seed) {
    const plan_figures figures = check_plans(shapes, plans_for(method, shapes, layout, pace), layout);
    BOOST_TEST((figures.in_rank_order || !folds_in_rank_order(method)));
  }
}

BOOST_AUTO_TEST_CASE(every_algorithm_is_proved_for_1_to_64_ranks) {
  const int most = is_sanitized ? 16 : 64;  // More ranks would show a sanitizer nothing new.
  for (const algorithm method : all_algorithms) {
    for (const collective kind : all_collectives) {
      for (int size = 1; implements(method, kind) && size <= most; ++size) {
        for (int trial = 0; trial < (size <= 9 ? 20 : 1); ++trial) prove(method, kind, size, (size * 100) + trial);
      }
    }
  }
}

// With --log_level=message this prints the table in docs/performance.md.
BOOST_AUTO_TEST_CASE(every_all_reduce_is_proved_for_large_jobs) {
  if (is_sanitized) return skip("large jobs take minutes under a sanitizer, and run no other code");
  for (const auto& [hosts, each] : {std::pair(25, 4), std::pair(257, 1), std::pair(128, 8)}) {
    for (const algorithm method : all_algorithms) {
      if (!implements(method, collective::all_reduce)) continue;
      // One-shot sends N whole buffers a rank, so it gets a short one.
      const std::uint64_t count = method == algorithm::one_shot ? 2 : hosts * each;
      const plan_figures figures = check_all_reduce(method, even_hosts(hosts, each), count, count);
      BOOST_TEST(figures.steps > 0U);
      const auto buffers = [&](std::uint64_t elements) {
        return static_cast<double>(elements) / static_cast<double>(count);
      };
      BOOST_TEST_MESSAGE(fmt::format("| {} x {} | {} | {} | {} | {:.3f} | {:.3f} |", hosts, each, to_string(method),
                                     figures.steps, figures.messages, buffers(figures.elements),
                                     buffers(figures.elements_off_host)));
    }
  }
}

BOOST_AUTO_TEST_CASE(the_ring_takes_the_textbook_steps_and_bytes) {
  for (const int size : {2, 3, 4, 7, 16}) {
    const plan_figures figures = check_all_reduce(algorithm::ring, even_hosts(size, 1), size * 10UL, 3);
    BOOST_TEST(figures.steps == 2U * (size - 1));
    BOOST_TEST(figures.elements == 2U * (size - 1) * 10);
  }
}

BOOST_AUTO_TEST_CASE(rings_and_two_level_spare_the_network) {
  // Neighbouring ranks are on different hosts here, so a ring in rank order would cross at every link.
  BOOST_TEST(check_all_reduce(algorithm::ring, even_hosts(2, 4), 64, 4).elements_off_host == 2U * 7 * 8);
  BOOST_TEST(check_all_reduce(algorithm::two_level, even_hosts(2, 4), 64, 4).elements_off_host == 64U);
  const topology uneven(std::vector<std::uint64_t>{0, 1, 1, 0, 1, 1, 1});
  BOOST_TEST(check_all_reduce(algorithm::two_level, uneven, 64, 4).elements_off_host == 64U);
}

plan_figures check(algorithm method, const problem& shape, const topology& layout, const pacing& pace) {
  const std::vector<problem> shapes(layout.size(), shape);
  return check_plans(shapes, plans_for(method, shapes, layout, pace), layout);
}

BOOST_AUTO_TEST_CASE(no_more_leaves_a_site_than_must) {
  using enum collective;
  // Seven ranks: on three hosts at one site, and on two at the other.
  const topology layout(std::vector<std::uint64_t>{0, 3, 1, 4, 2, 0, 3},
                        std::vector<std::uint64_t>{0, 1, 0, 1, 0, 0, 1});
  for (const std::uint64_t in_flight : {0, 64}) {
    const auto crossing = [&](collective kind, int root = 0) {
      return check(algorithm::hierarchical, {.kind = kind, .count = 360, .root = root}, layout, {4, 2, in_flight})
          .elements_off_site;
    };
    BOOST_TEST(crossing(all_reduce) == 360U);
    BOOST_TEST(crossing(broadcast, 3) == 360U);
    BOOST_TEST(crossing(collective::reduce, 4) == 360U);
    BOOST_TEST(crossing(all_gather) == 4U * 360);
    BOOST_TEST(crossing(reduce_scatter) == 4U * 360);
  }
}

BOOST_AUTO_TEST_CASE(all_ranks_of_a_host_share_the_crossing) {
  using enum collective;
  for (const collective kind : {all_reduce, broadcast, collective::reduce, all_gather, reduce_scatter}) {
    const plan_figures figures = check(algorithm::hierarchical, {.kind = kind, .count = 128}, even_hosts(2, 8), {4});
    const bool has_blocks = kind == all_gather || kind == reduce_scatter;
    BOOST_TEST(figures.elements_off_host == (has_blocks ? 8U : 1U) * 128);
    BOOST_TEST(figures.elements_off_host_from_a_rank == figures.elements_off_host / 8);
  }
}

BOOST_AUTO_TEST_CASE(bruck_takes_log_n_steps_and_messages) {
  for (const unsigned size : {2, 3, 5, 8, 13, 33, 100}) {
    for (const collective kind : {collective::all_gather, collective::reduce_scatter, collective::all_to_all}) {
      const plan_figures figures =
          check(algorithm::bruck, {.kind = kind, .count = 2}, even_hosts(static_cast<int>(size), 1), {1024});
      BOOST_TEST(figures.steps <= std::bit_width(size - 1));
      BOOST_TEST(figures.messages == std::bit_width(size - 1));
      BOOST_TEST((kind == collective::all_to_all || figures.elements == 2 * (size - 1)));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_scan_needs_one_message_a_rank_or_log_n_steps) {
  for (const unsigned size : {2, 3, 8, 9, 100}) {
    for (const collective kind : {collective::scan, collective::exclusive_scan}) {
      const auto figures_of = [&](algorithm method) {
        return check(method, {.kind = kind, .count = 2}, even_hosts(static_cast<int>(size), 1), {1024});
      };
      BOOST_TEST(figures_of(algorithm::ring).messages == 1U);
      const plan_figures doubling = figures_of(algorithm::recursive_doubling);
      BOOST_TEST(std::max(doubling.steps, doubling.messages) <= 1 + std::bit_width(size - 1));
    }
  }
}

BOOST_AUTO_TEST_CASE(what_is_in_flight_follows_the_path_up_to_a_cap) {
  using namespace std::chrono_literals;
  const auto pace = [](int each, network_path path) { return pacing_of({even_hosts(2, each), true, false, {path}}); };
  BOOST_TEST(pace(1, {50ms, 1'000'000'000}).in_flight == 12'500'000U);
  BOOST_TEST(pace(1, {200ms, 100'000'000'000}).in_flight == most_in_flight);
  BOOST_TEST(pace(64, {50us, 100'000'000'000}).chunk == pace(1, {50us, 100'000'000'000}).chunk);
  BOOST_TEST(pacing_of({even_hosts(1, 4)}).in_flight == 0U);
}

BOOST_AUTO_TEST_CASE(two_sites_whose_hosts_share_a_path_keep_twice_as_much_under_way) {
  const pacing pace{64, 64, 64 << 10, 1 << 10};
  const topology layout(std::vector<std::uint64_t>{0, 1, 2, 3}, std::vector<std::uint64_t>{0, 1, 0, 1});
  const plan made = make_plan(algorithm::hierarchical, {.count = 1UL << 30U}, layout, 0, pace);
  // In each round, each of a site's two hosts sends a chunk.
  const auto under_way = static_cast<double>(made.window * 2 * pace.chunk);
  BOOST_TEST(under_way == 2.0 * pace.in_flight, boost::test_tools::tolerance(0.05));
}

BOOST_AUTO_TEST_CASE(scratch_does_not_grow_with_the_hosts) {
  const pacing pace{64, 64, 64 << 10};
  for (const algorithm method : {algorithm::ring, algorithm::hierarchical}) {
    for (const int hosts : {8, 64}) {
      const plan made =
          make_plan(method, {.kind = collective::reduce_scatter, .count = 1UL << 30U}, even_hosts(hosts, 8), 1, pace);
      BOOST_TEST(made.scratch * made.scratch_rounds <= 4 * pace.in_flight);
    }
  }
}

BOOST_AUTO_TEST_CASE(plans_and_scratch_do_not_grow_with_the_buffer) {
  const topology layout = even_hosts(2, 4);
  const pacing pace{1024, 1024, 64 << 10};
  for (const algorithm method : all_algorithms) {
    for (const collective kind : all_collectives) {
      if (!implements(method, kind)) continue;
      const plan small = make_plan(method, {.kind = kind, .count = 1UL << 24U}, layout, 1, pace);
      const plan large = make_plan(method, {.kind = kind, .count = 1UL << 40U}, layout, 1, pace);
      BOOST_TEST(small.steps.size() == large.steps.size());
      BOOST_TEST(small.scratch * small.scratch_rounds == large.scratch * large.scratch_rounds);
    }
  }
}

BOOST_AUTO_TEST_CASE(the_checker_catches_broken_plans) {
  const topology layout = even_hosts(2, 1);
  const std::vector<problem> shapes(2, {.count = 4, .in_place = true});
  const auto verdict = [&](auto damage) -> std::string {
    std::vector<plan> plans = plans_for(algorithm::one_shot, shapes, layout, {2});
    damage(plans);
    try {
      check_plans(shapes, plans, layout);
      return "passes";
    } catch (const std::logic_error& fault) {
      return fault.what();
    }
  };
  BOOST_TEST(verdict([](auto&) {}) == "passes");
  BOOST_TEST(verdict([](auto& p) { p[0].steps[0].lend = p[1].steps[0].lend = true; }) == "rank 0 deadlocks");
  BOOST_TEST(verdict([](auto& p) { std::ranges::reverse(p[1].steps[1].operands); }) ==
             "rank 1 reduces in another order than rank 0");
  BOOST_TEST(verdict([](auto& p) { p[1].steps[1].operands.pop_back(); }) == "rank 1 ends with the wrong inputs");
  BOOST_TEST(verdict([](auto& p) { p[1].steps[1].operands[0].weight = 2; }) == "rank 1 states a wrong weight");
  BOOST_TEST(verdict([](auto& p) { p[0].steps[1].to.where = space::input; }) == "rank 0 writes its input");
  BOOST_TEST(verdict([](auto& p) { p[0].steps[0].length = 1; }) == "rank 1 gets a message of the wrong length");
}

BOOST_AUTO_TEST_CASE(the_cost_model_follows_size_and_placement) {
  const auto choice = [](int hosts, int each, std::uint64_t bytes, bool in_rank_order = false) {
    return to_string(cheapest(collective::all_reduce, bytes, in_rank_order, {even_hosts(hosts, each)}));
  };
  BOOST_TEST(choice(1, 2, 8) == "one_shot");
  BOOST_TEST(choice(64, 1, 8) == "recursive_doubling");
  BOOST_TEST(choice(6, 1, 16 << 20) == "ring");
  BOOST_TEST(choice(4, 1, 16 << 20) == "ring");
  // Not a link between every pair of many ranks, just for a barrier.
  BOOST_TEST(to_string(cheapest(collective::all_reduce, 1, false, {even_hosts(1, 128), true, true})) ==
             "recursive_doubling");
  BOOST_TEST(choice(2, 2, 16 << 20) == "two_level");
  BOOST_TEST(choice(6, 1, 16 << 20, true) == "two_shot");
}

BOOST_AUTO_TEST_CASE(the_checker_catches_an_exclusive_scan_that_writes_on_rank_0) {
  const topology layout = even_hosts(2, 1);
  const std::vector<problem> shapes(2, {.kind = collective::exclusive_scan, .count = 4});
  std::vector<plan> plans = plans_for(algorithm::one_shot, shapes, layout, {2});
  plans[0] = make_plan(algorithm::one_shot, {.kind = collective::scan, .count = 4}, layout, 0, {2});
  BOOST_CHECK_EXCEPTION(check_plans(shapes, plans, layout), std::logic_error, [](const std::logic_error& fault) {
    return std::string_view(fault.what()) == "rank 0 writes an output that it must leave alone";
  });
}

BOOST_AUTO_TEST_CASE(the_cost_model_spares_large_scans_a_link_between_every_pair) {
  for (const collective kind : {collective::scan, collective::exclusive_scan}) {
    const auto choice = [&](int hosts, int each, std::uint64_t bytes, bool in_rank_order = false) {
      return to_string(cheapest(kind, bytes, in_rank_order, {even_hosts(hosts, each)}));
    };
    BOOST_TEST(choice(1, 2, 8) == "one_shot");
    BOOST_TEST(choice(64, 1, 8) == "recursive_doubling");
    BOOST_TEST(choice(64, 1, 8, true) == "ring");
    BOOST_TEST(choice(8, 1, 16 << 20) == "ring");
    BOOST_TEST(choice(1, 8, 16 << 20) == "ring");
  }
}

BOOST_AUTO_TEST_SUITE_END()
