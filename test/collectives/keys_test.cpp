#include "test/support/collective_case.hpp"
#include "test/support/local_job.hpp"

#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <numeric>

BOOST_AUTO_TEST_SUITE(keys_test)

using namespace rondo;
using namespace rondo::test;
using namespace std::chrono_literals;

BOOST_AUTO_TEST_CASE(many_collectives_of_all_kinds_and_sizes_match_in_any_order) {
  for (const transport link : {transport::shm, transport::tcp}) {
    dice random(static_cast<std::uint64_t>(link));
    std::vector<collective_case> cases;
    while (cases.size() < 600) cases.push_back(collective_case::any(random, 3, random.one_in(40) ? 50'000 : 20));
    on_one_context(3, test_options(link), [&](communicator& comm) -> asio::awaitable<void> {
      std::vector<std::uint64_t> keys(cases.size());
      std::iota(keys.begin(), keys.end(), 0);
      std::ranges::shuffle(keys, std::mt19937(comm.rank()));
      std::vector<future<void>> all;
      for (const std::uint64_t key : keys) {
        detail::request what = cases[key].request_of(comm.rank());
        what.options.key = key;
        all.push_back(start_request(comm, what));
        if (all.size() % 100 == 0) co_await comm.async_barrier();
      }
      co_await when_all(std::move(all));
      for (const collective_case& each : cases) BOOST_TEST(each.fault_of(comm.rank()) == "", each.describe());
    });
  }
}

BOOST_AUTO_TEST_CASE(a_key_that_all_have_called_gets_past_a_full_backlog) {
  on_one_context(2, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    const std::vector<int> input(2000, 1);
    std::vector<int> output(2000);
    std::vector<future<void>> unanswered;
    for (std::uint64_t key = 1; comm.rank() == 0 && key < 10'000; ++key)
      unanswered.push_back(comm.async_all_reduce(input, output, sum, {.key = key}));
    std::array data{1};
    co_await comm.async_all_reduce(data, sum, {.key = 0});
    BOOST_TEST(data[0] == 2);
    unanswered.clear();  // Dropping a future gives up only its key.
    co_await comm.async_barrier();
  });
}

BOOST_AUTO_TEST_CASE(a_small_key_overtakes_a_large_one) {
  on_one_context(2, test_options(transport::tcp), [](communicator& comm) -> asio::awaitable<void> {
    std::vector<int> large(16 << 20, 1);
    future<void> slow = comm.async_all_reduce(large, sum, {.key = 1});
    while (large.front() == 1) co_await pause_for(0ms);
    co_await comm.async_barrier({.key = 2});
    BOOST_TEST(!slow.ready());
    co_await slow;
  });
}

BOOST_AUTO_TEST_CASE(a_missing_rank_is_named_and_a_late_one_fails_at_its_own_deadline) {
  on_one_context(4, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    const auto call = [&] { return comm.async_barrier({.deadline = std::chrono::steady_clock::now() + 2s, .key = 7}); };
    if (comm.rank() != 2) {
      const failure why = co_await failure_of(call());
      BOOST_TEST((why.code == errc::timed_out && why.culprits.size() == 1 && why.culprits[0].rank == 2), why.message);
      BOOST_TEST(why.message.starts_with("the deadline passed: barrier with key 7 has waited"), why.message);
    }
    co_await comm.async_barrier();
    if (comm.rank() == 2) {
      co_await pause_for(50ms);
      const failure why = co_await failure_of(call());
      BOOST_TEST((why.code == errc::timed_out && why.message.ends_with("had given up")), why.message);
    }
    co_await comm.async_barrier();
    co_await comm.async_barrier({.key = 7});
  });
}

BOOST_AUTO_TEST_CASE(a_handler_gets_the_diagnosis_of_a_mismatch) {
  on_one_context(2, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    std::vector<int> data(1 + comm.rank());
    failure why;
    std::optional<error_code> result;
    comm.async_all_reduce(data, sum, {.key = 3, .diagnosis = &why}, [&](error_code code) { result = code; });
    BOOST_TEST(((co_await failure_of(comm.async_barrier({.key = 3}))).code == errc::invalid_argument));
    while (!result) co_await pause_for(1ms);
    BOOST_TEST((result == errc::mismatch && why.culprits.size() == 2));
    BOOST_TEST(why.message.find("all_reduce with key 3 (2 x int32") != std::string::npos, why.message);
    co_await comm.async_barrier();
  });
}

BOOST_AUTO_TEST_CASE(a_rank_that_closes_fails_only_the_keys_that_need_it) {
  for (const transport link : {transport::shm, transport::tcp}) {
    for (const bool has_link : {false, true}) {
      on_one_context(2, test_options(link), [&](communicator& comm) -> asio::awaitable<void> {
        if (has_link) co_await comm.async_barrier({.key = 1});
        if (comm.rank() == 1) co_return;
        co_await pause_for(100ms);
        const failure why = co_await failure_of(comm.async_barrier({.key = 2}));
        BOOST_TEST((why.code == errc::rank_left && comm.is_open()), why.message);
      });
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
