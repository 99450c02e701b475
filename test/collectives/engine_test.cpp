#include "test/support/collective_case.hpp"
#include "test/support/expect_error.hpp"
#include "test/support/reference.hpp"
#include "test/support/simulated_job.hpp"

#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <numeric>

BOOST_AUTO_TEST_SUITE(engine_test)

using namespace rondo;
using namespace rondo::detail;
using namespace rondo::test;

topology one_host(int size) { return topology(std::vector<std::uint64_t>(size)); }

// Starts all the cases on each rank at once, so that fast ranks run ahead of slow ones.
void run_and_check(simulated_job& job, const std::vector<collective_case>& cases) {
  std::vector<simulated_job::call*> calls;
  for (int rank = 0; rank < job.size(); ++rank) {
    for (const collective_case& each : cases) calls.push_back(&job.start(rank, each.request_of(rank)));
  }
  job.run();
  for (const simulated_job::call* each : calls)
    BOOST_REQUIRE_MESSAGE(each->succeeded(), (each->outcome ? each->outcome->message : ""));
  for (const collective_case& each : cases) {
    for (int rank = 0; rank < job.size(); ++rank) {
      const std::string fault = each.fault_of(rank) + each.difference(rank, 0);
      BOOST_REQUIRE_MESSAGE(fault.empty(), each.describe() << ": " << fault);
    }
  }
}

BOOST_AUTO_TEST_CASE(every_collective_type_and_reduction_matches_the_reference) {
  std::uint64_t seed = 0;
  for (const algorithm method : all_algorithms) {
    for (const collective kind : all_collectives) {
      for (const dtype type : numeric_dtypes) {
        if (!implements(method, kind)) continue;
        dice random(++seed);
        BOOST_TEST_INFO_SCOPE(to_string(method) << ", seed " << seed);
        const int size = 1 + static_cast<int>(random.below(9));
        simulated_job job(random, random_topology(random, size), {method, false, 8 + random.below(40)},
                          random.one_in(2));
        std::vector<collective_case> cases;
        for (const reduction_kind op : builtin_reductions) {
          if (applies_to(op, type, kind)) cases.emplace_back(random, kind, type, op, size, random.one_in(3) ? 3 : 150);
        }
        run_and_check(job, cases);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(mixed_sequences_with_the_automatic_choice_match_the_reference) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    dice random(seed);
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    const int size = 1 + static_cast<int>(random.below(12));
    simulated_job job(random, random_topology(random, size),
                      {algorithm::automatic, random.one_in(4), 16 + random.below(200)}, random.one_in(2));
    std::vector<collective_case> cases;
    while (cases.size() < 6) cases.push_back(collective_case::any(random, size, 200));
    run_and_check(job, cases);
  }
}

// Each rank has device memory in half of its calls, so changes come at any point, with other calls outstanding.
BOOST_AUTO_TEST_CASE(all_ranks_change_their_chunks_between_the_same_two_calls) {
  int changes = 0;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    dice random(seed);
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    const int size = 2 + static_cast<int>(random.below(3));
    simulated_job job(random, random_topology(random, size), {random.pick(detail::all_algorithms), false, 16}, true);
    std::vector<collective_case> cases;
    while (cases.size() < 12) cases.push_back(collective_case::any(random, size, 100));
    run_and_check(job, cases);
    const bool has_changed = job.node(0).uses_device_chunks();
    for (int rank = 1; rank < size; ++rank) BOOST_TEST(job.node(rank).uses_device_chunks() == has_changed);
    changes += has_changed ? 1 : 0;
  }
  BOOST_TEST((changes > 10 && changes < 180), changes << " jobs changed");
}

// Rank 0's result of an all-reduce of `inputs`, cut into calls at `cuts`.
template <class T>
std::vector<T> all_reduced(simulated_job& job, std::vector<std::vector<T>> inputs, const reduction& op,
                           std::vector<std::size_t> cuts = {}) {
  cuts.push_back(inputs[0].size());
  for (int rank = 0; rank < job.size(); ++rank) {
    std::size_t first = 0;
    for (const std::size_t last : cuts) {
      const auto part = std::span(inputs[rank]).subspan(first, last - first);
      job.start(rank, {verb::all_reduce, part, part, 0, op});
      first = last;
    }
  }
  job.run();
  return inputs[0];
}

BOOST_AUTO_TEST_CASE(reproducible_results_depend_on_the_inputs_alone) {
  dice random(1);
  std::vector inputs(5, std::vector<float>(4000));
  for (std::vector<float>& input : inputs)
    std::ranges::generate(input, [&] { return 1.0F / static_cast<float>(1 + random.below(999)); });
  std::vector<float> in_rank_order = inputs[0];
  for (int rank = 1; rank < 5; ++rank)
    std::ranges::transform(in_rank_order, inputs[rank], in_rank_order.begin(), std::plus());

  for (const algorithm method : {algorithm::automatic, algorithm::one_shot, algorithm::two_shot}) {
    for (int trial = 0; trial < 4; ++trial) {
      simulated_job job(random, random_topology(random, 5), {method, true, 64 + random.below(4000)});
      BOOST_TEST(all_reduced(job, inputs, sum, {random.below(10), 10 + random.below(3000)}) == in_rank_order);
    }
  }
  simulated_job ring(random, one_host(5), {algorithm::ring});
  BOOST_TEST(all_reduced(ring, inputs, sum) != in_rank_order);
}

BOOST_AUTO_TEST_CASE(halves_on_one_host_round_once) {
  dice random(2);
  // 2048 + 1 is 2048 in float16, so rounding at each rank would lose every 1.
  std::vector inputs(9, std::vector(50000, float16(1)));
  std::ranges::fill(inputs[0], float16(2048));
  simulated_job job(random, one_host(9), {});
  BOOST_TEST(
      std::ranges::all_of(all_reduced(job, inputs, sum), [](float16 x) { return static_cast<float>(x) == 2056; }));
}

BOOST_AUTO_TEST_CASE(no_algorithm_overflows_an_average) {
  dice random(3);
  for (const algorithm method : all_algorithms) {
    for (const float value : {60000.0F, 65504.0F}) {
      const int size = 3 + static_cast<int>(random.below(5));
      simulated_job job(random, random_topology(random, size), {method});
      const std::vector<float16> mean = all_reduced(job, std::vector(size, std::vector(20, float16(value))), avg);
      BOOST_TEST(std::ranges::all_of(mean, [&](float16 x) { return static_cast<float>(x) == value; }),
                 to_string(method));
    }
  }
}

BOOST_AUTO_TEST_CASE(a_user_defined_reduction_folds_in_rank_order) {
  dice random(4);
  const reduction append_digit =
      reduction::of<std::int64_t>([](std::int64_t left, std::int64_t right) { return (left * 10) + right; });
  for (const std::size_t count : {1, 20000}) {
    std::vector<std::vector<std::int64_t>> inputs(6);
    for (int rank = 0; rank < 6; ++rank) inputs[rank].assign(count, rank + 1);
    simulated_job job(random, random_topology(random, 6), {});
    BOOST_TEST(all_reduced(job, inputs, append_digit) == std::vector<std::int64_t>(count, 123456));
  }
  simulated_job ring(random, one_host(1), {algorithm::ring});
  std::array<std::int64_t, 1> data{};
  BOOST_TEST(ring.start(0, {verb::all_reduce, data, data, 0, append_digit}).code() == errc::invalid_argument);
}

// Each rank's first element after a scan in place of `count` copies of its value.
template <class T>
std::vector<T> scanned(simulated_job& job, verb name, std::vector<T> values, const reduction& op, std::size_t count) {
  std::vector<std::vector<T>> data(job.size());
  for (int rank = 0; rank < job.size(); ++rank) {
    data[rank].assign(count, values[rank]);
    job.start(rank, {name, data[rank], data[rank], 0, op});
  }
  job.run();
  for (int rank = 0; rank < job.size(); ++rank) values[rank] = data[rank].front();
  return values;
}

BOOST_AUTO_TEST_CASE(a_user_defined_scan_folds_in_rank_order) {
  dice random(5);
  const reduction append_digit = reduction::of<int>([](int left, int right) { return (left * 10) + right; });
  const std::vector digits{1, 2, 3, 4, 5};
  for (const algorithm method : {algorithm::automatic, algorithm::one_shot, algorithm::ring}) {
    simulated_job job(random, random_topology(random, 5), {method, false, 64});
    BOOST_TEST(scanned(job, verb::scan, digits, append_digit, 100) == (std::vector{1, 12, 123, 1234, 12345}));
    BOOST_TEST(scanned(job, verb::exclusive_scan, digits, append_digit, 100) == (std::vector{1, 1, 12, 123, 1234}));
  }
  simulated_job doubling(random, one_host(1), {algorithm::recursive_doubling});
  std::array<int, 1> data{};
  BOOST_TEST(doubling.start(0, {verb::scan, data, data, 0, append_digit}).code() == errc::invalid_argument);
}

BOOST_AUTO_TEST_CASE(a_scan_of_halves_rounds_once_on_one_host_and_when_reproducible) {
  dice random(6);
  // Large enough that a chain would be faster.
  constexpr std::size_t count = 400'000;
  const std::vector values{float16(2048), float16(1), float16(1), float16(1), float16(1)};
  simulated_job local(random, one_host(5), {});
  simulated_job reproducible(random, topology(std::vector<std::uint64_t>{0, 1, 2, 3, 4}), {algorithm::automatic, true});
  for (simulated_job* const job : {&local, &reproducible})
    BOOST_TEST(static_cast<float>(scanned(*job, verb::scan, values, sum, count).back()) == 2052);
}

BOOST_AUTO_TEST_CASE(messages_match_by_peer_and_tag_in_any_order_and_pass_a_stalled_collective) {
  struct message {
    int from;
    int to;
    std::uint64_t tag;
    std::vector<int> sent;
    std::vector<int> received;
  };
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    dice random(seed);
    simulated_job job(random, one_host(3), {.chunk_limit = 64 + random.below(20000)});
    const simulated_job::call& stalled = job.start(0, request(verb::barrier));
    std::vector<message> all(30);
    for (message& each : all) {
      each = {static_cast<int>(random.below(3)), static_cast<int>(random.below(3)), random.below(3)};
      each.sent.resize(random.below(random.one_in(2) ? 5 : 5000));
      std::iota(each.sent.begin(), each.sent.end(), random.below(1000));
      each.received.resize(each.sent.size());
    }
    // Sends in the order of the list and receives in the order of their tags, interleaved at random.
    std::vector<message*> by_tag(all.size());
    std::iota(by_tag.begin(), by_tag.end(), all.data());
    std::ranges::stable_sort(by_tag, {}, &message::tag);
    std::vector<simulated_job::call*> calls;
    for (std::size_t sends = 0, receives = 0; sends + receives < 2 * all.size(); job.step()) {
      const bool send = receives == all.size() || (sends < all.size() && random.one_in(2));
      message& next = send ? all[sends++] : *by_tag[receives++];
      calls.push_back(
          send ? &job.start(next.from, request(verb::send, next.sent, {}, next.to).within({.tag = next.tag}))
               : &job.start(next.to, request(verb::recv, {}, next.received, next.from).within({.tag = next.tag})));
    }
    job.run_for(std::chrono::milliseconds(1));
    BOOST_TEST(std::ranges::all_of(calls, &simulated_job::call::succeeded), "seed " << seed);
    BOOST_TEST(std::ranges::all_of(all, [](const message& each) { return each.sent == each.received; }),
               "seed " << seed);
    BOOST_TEST(stalled.completions == 0);
  }
}

BOOST_AUTO_TEST_SUITE_END()
