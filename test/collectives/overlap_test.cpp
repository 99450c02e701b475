// Many collectives at once, on ranks that start them at different moments.

#include "test/support/collective_case.hpp"
#include "test/support/expect_error.hpp"
#include "test/support/local_job.hpp"
#include "test/support/simulated_job.hpp"
#include "test/support/skip.hpp"

#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <numeric>

BOOST_AUTO_TEST_SUITE(overlap_test)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::detail;
using namespace rondo::test;
using namespace std::chrono_literals;

/// Each rank's calls, in order.
using script = std::vector<std::vector<request>>;
using call_log = std::vector<std::vector<simulated_job::call*>>;

constexpr std::uint64_t seeds = is_sanitized ? 12 : 100;

// Each rank starts its calls in bursts of its own, so that no two windows are alike.
call_log play(dice& random, simulated_job& job, const script& calls) {
  call_log made(job.size());
  for (std::size_t left = calls.size() * calls[0].size(); left > 0;) {
    const int rank = static_cast<int>(random.below(job.size()));
    for (auto burst = random.one_in(8) ? 400 : random.below(4); burst > 0 && made[rank].size() < calls[rank].size();
         --burst, --left) {
      made[rank].push_back(&job.start(rank, calls[rank][made[rank].size()]));
    }
    for (auto turns = random.below(40); turns > 0; --turns) job.step();
  }
  job.run();
  return made;
}

simulated_job any_job(dice& random, int size) {
  return {
      random, random_topology(random, size), {algorithm::automatic, false, 16 + random.below(200)}, random.one_in(4)};
}

// The calls read and write parts of one array, which differ from rank to rank.
BOOST_AUTO_TEST_CASE(calls_that_share_buffers_act_as_if_they_ran_one_by_one) {
  constexpr std::size_t half = 400;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    dice random(seed);
    const int size = 2 + static_cast<int>(random.below(4));
    std::vector memory(size, std::vector<std::uint32_t>(2 * half));
    for (auto& each : memory) std::ranges::generate(each, [&] { return random.below(1000); });
    auto expected = memory;

    script calls(size);
    for (auto left = random.one_in(10) ? 600 : 40; left > 0; --left) {
      const std::size_t count = random.one_in(6) ? random.below(half) : 1 + random.below(3);
      const int root = random.one_in(3) ? static_cast<int>(random.below(size)) : -1;
      std::vector<std::uint32_t> result(count);
      std::vector<std::size_t> targets;
      for (int rank = 0; rank < size; ++rank) {
        const std::size_t side = random.below(2) * half;
        const std::size_t from = side + random.below(half - count + 1);
        const std::size_t to =
            targets.emplace_back(random.one_in(2) ? from : half - side + random.below(half - count + 1));
        calls[rank].emplace_back(root < 0 ? verb::all_reduce : verb::broadcast,
                                 std::span(memory[rank]).subspan(from, count),
                                 std::span(memory[rank]).subspan(to, count), std::max(root, 0));
        for (std::size_t i = 0; i < count && (root < 0 || rank == root); ++i) result[i] += expected[rank][from + i];
      }
      for (int rank = 0; rank < size; ++rank)
        std::ranges::copy(result, std::span(expected[rank]).subspan(targets[rank]).begin());
    }
    simulated_job job = any_job(random, size);
    for (const auto& made : play(random, job, calls))
      BOOST_TEST(std::ranges::all_of(made, &simulated_job::call::succeeded), "seed " << seed);
    BOOST_TEST((memory == expected), "seed " << seed);
  }
}

BOOST_AUTO_TEST_CASE(every_kind_of_collective_may_run_beside_every_other) {
  int straight_runs = 0;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    dice random(seed);
    const int size = 2 + static_cast<int>(random.below(5));
    std::vector<collective_case> cases;
    script calls(size);
    while (cases.size() < 30) {
      // Few shapes, so that they repeat as a program's do.
      dice shape((seed * 5) + random.below(5));
      cases.push_back(collective_case::any(shape, size, shape.one_in(4) ? 300 : 4));
      for (int rank = 0; rank < size; ++rank) calls[rank].push_back(cases.back().request_of(rank));
    }
    simulated_job job = any_job(random, size);
    play(random, job, calls);
    for (const collective_case& each : cases) {
      for (int rank = 0; rank < size; ++rank)
        BOOST_TEST(each.fault_of(rank) + each.difference(rank, 0) == "", "seed " << seed << ": " << each.describe());
    }
    straight_runs += job.straight_runs();
  }
  BOOST_TEST(straight_runs > 0);
}

BOOST_AUTO_TEST_CASE(the_bits_do_not_depend_on_timing) {
  constexpr int size = 5;
  const auto results = [](std::uint64_t timing) {
    dice same(1);
    const topology layout = random_topology(same, size);
    std::vector data(size, std::vector<float>(3000));
    script calls(size);
    for (int rank = 0; rank < size; ++rank) {
      std::ranges::generate(data[rank], [&] { return 1.0F / static_cast<float>(1 + same.below(999)); });
      for (std::size_t at = 0, call = 0; at + 400 < data[rank].size(); ++call) {
        const auto part = std::span(data[rank]).subspan(at, call % 10 == 0 ? 400 : 2);
        calls[rank].emplace_back(verb::all_reduce, part, part);
        at += part.size();
      }
    }
    dice random(timing);
    simulated_job job(random, layout, {.chunk_limit = 128});
    play(random, job, calls);
    return data[0];
  };
  for (std::uint64_t timing = 1; timing < 8; ++timing) BOOST_TEST((results(timing) == results(0)));
}

BOOST_AUTO_TEST_CASE(a_mismatch_anywhere_in_the_window_is_named_and_no_wrong_result_succeeds) {
  for (std::uint64_t seed = 0; seed < 2 * seeds; ++seed) {
    dice random(seed);
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    const int size = 2 + static_cast<int>(random.below(4));
    const std::size_t length = 1 + random.below(random.one_in(10) ? 400 : 20);
    const std::size_t odd_call = random.below(length);
    std::vector data(size, std::vector(length, std::vector(100, 1)));
    script calls(size);
    for (std::size_t number = 0; number < length; ++number) {
      const std::size_t count = random.one_in(5) ? 99 : 2;
      for (int rank = 0; rank < size; ++rank) {
        const auto part = std::span(data[rank][number]).first(count);
        calls[rank].emplace_back(verb::all_reduce, part, part);
      }
    }
    const auto odd_rank = random.below(size);
    request& odd = calls[odd_rank][odd_call];
    switch (random.below(5)) {
      case 0: odd.input = odd.output = data[odd_rank][odd_call]; break;
      case 1: odd.options.tag = 7; break;
      case 2: odd.op = max; break;
      case 3: odd = request(verb::barrier); break;
      default:
        for (request& later : std::span(calls[odd_rank]).subspan(odd_call)) later.options.tag = 7;
    }

    simulated_job job = any_job(random, size);
    const call_log made = play(random, job, calls);
    for (int rank = 0; rank < size; ++rank) {
      const failure& why = *job.node(rank).fault();
      BOOST_TEST(why.code == errc::mismatch, why.message);
      BOOST_TEST((why.operation == odd_call), why.message);
      BOOST_TEST(why.message.find(fmt::format("#{}", odd_call)) != std::string::npos, why.message);
      for (std::size_t number = 0; number < length; ++number)
        BOOST_TEST((!made[rank][number]->succeeded() || (number < odd_call && data[rank][number][0] == size)));
    }
  }
}

BOOST_AUTO_TEST_CASE(whoever_leaves_a_barrier_knows_that_all_have_finished_what_came_before) {
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    dice random(seed);
    simulated_job job = any_job(random, 3);
    std::vector data(3, std::vector<int>(500));
    std::vector<simulated_job::call*> broadcasts;
    std::vector<simulated_job::call*> barriers;
    for (int rank = 0; rank < 3; ++rank) {
      broadcasts.push_back(&job.start(rank, {verb::broadcast, data[rank], data[rank]}));
      barriers.push_back(&job.start(rank, request(verb::barrier)));
    }
    while (std::ranges::none_of(barriers, &simulated_job::call::completions)) job.step();
    BOOST_TEST(std::ranges::all_of(broadcasts, &simulated_job::call::succeeded), "seed " << seed);
  }
}

// One at a time, a rank would send nothing of the second until the first had made its last trip.
BOOST_AUTO_TEST_CASE(a_large_call_sends_while_the_one_before_waits_for_its_last_message) {
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    dice random(seed);
    simulated_job job(random, random_topology(random, 2), {algorithm::ring, false, 64});
    std::vector data(4, std::vector(1024, 1));
    std::vector<simulated_job::call*> firsts;
    for (int rank = 0; rank < 2; ++rank) {
      firsts.push_back(&job.start(rank, {verb::all_reduce, data[rank], data[rank]}));
      job.start(rank, {verb::all_reduce, data[2 + rank], data[2 + rank]});
    }
    while (std::ranges::none_of(firsts, &simulated_job::call::completions)) job.step();
    const auto sent = [&](int rank) { return job.node(rank).counts().snapshot().peers[1 - rank].bytes_sent; };
    BOOST_TEST(std::max(sent(0), sent(1)) > 1024 * sizeof(int), "seed " << seed);
    job.run();
  }
}

// Rank 1 calls nothing until rank 0 has sent all that it will.
BOOST_AUTO_TEST_CASE(a_window_of_calls_is_on_the_wire_before_the_first_is_answered) {
  bool has_sent = false;
  on_one_context(2, test_options(transport::tcp), [&](communicator& comm) -> asio::awaitable<void> {
    co_await comm.async_barrier();
    const auto sent = [&, before = comm.stats().peers[1].bytes_sent] {
      return comm.stats().peers[1].bytes_sent - before;
    };
    while (comm.rank() == 1 && !has_sent) co_await pause_for(1ms);

    std::vector<int> data(window_size + 50, 1);
    std::vector<future<void>> all;
    all.reserve(data.size());
    for (int& each : data) all.push_back(comm.async_all_reduce(std::span(&each, 1), sum));
    if (comm.rank() == 0) {
      while (sent() < window_size * sizeof(int) && comm.is_open()) co_await pause_for(1ms);
      co_await pause_for(10ms);
      BOOST_TEST(sent() == window_size * sizeof(int));
      has_sent = true;
    }
    co_await all.back();
    all.pop_back();
    BOOST_TEST(std::ranges::all_of(all, &future<void>::ready));
    BOOST_TEST(std::ranges::count(data, 2) == std::ssize(data));
  });
}

BOOST_AUTO_TEST_CASE(large_and_small_calls_overlap_on_real_links) {
  for (const transport link : {transport::shm, transport::tcp}) {
    dice random(1);
    std::vector<collective_case> cases;
    while (cases.size() < 60) cases.push_back(collective_case::any(random, 3, random.one_in(6) ? 100'000 : 20));
    on_threads(3, test_options(link), [&](communicator& comm) -> asio::awaitable<void> {
      // Each rank keeps a different number outstanding.
      const std::size_t depth = std::array{1, 7, 60}.at(comm.rank());
      std::deque<future<void>> running;
      for (const collective_case& each : cases) {
        running.push_back(start_request(comm, each.request_of(comm.rank())));
        if (running.size() < depth) continue;
        co_await running.front();
        running.pop_front();
      }
      for (future<void>& each : running) co_await each;
    });
    for (const collective_case& each : cases) {
      for (int rank = 0; rank < 3; ++rank) BOOST_TEST(each.fault_of(rank) == "", each.describe());
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
