// A small call that has been made before takes a shorter way. It must lose no check by that.

#include "test/support/expect_error.hpp"
#include "test/support/simulated_job.hpp"

#include <boost/test/unit_test.hpp>

BOOST_AUTO_TEST_SUITE(straight_run_test)

using namespace rondo;
using namespace rondo::detail;
using namespace rondo::test;
using namespace std::chrono_literals;

// Two ranks that have repeated an all-reduce until it has gone straight through.
struct warmed_up {
  explicit warmed_up(std::uint64_t seed = 1) : random(seed) {
    for (int round = 0; job.straight_runs() == 0; ++round) {
      BOOST_REQUIRE(round < 1000);
      job.start(0, usual(0));
      job.run_for(1ms);
      job.start(1, usual(1));
      job.run();
    }
  }

  request usual(int rank) { return {verb::all_reduce, std::span(data[rank]).first(2), std::span(data[rank]).last(2)}; }

  dice random;
  simulated_job job{random, topology(std::vector<std::uint64_t>(2)), {}};
  std::array<std::array<int, 4>, 2> data{{{1, 2}, {10, 20}}};
};

BOOST_FIXTURE_TEST_CASE(it_is_counted_like_any_other_call, warmed_up) {
  BOOST_TEST((data[1] == std::array{10, 20, 11, 22}));
  const stats seen = job.node(1).counts().snapshot();
  BOOST_TEST(seen.operations == job.node(1).calls());
  BOOST_TEST(seen.peers[0].bytes_sent == 2 * sizeof(int) * seen.operations);
  BOOST_TEST(seen.peers[0].bytes_received == 2 * sizeof(int) * seen.operations);
}

BOOST_FIXTURE_TEST_CASE(arguments_that_are_nearly_the_same_are_still_checked, warmed_up) {
  const std::span<int> all = data[0];
  const auto code_of = [&](const request& what) { return job.start(0, what).code(); };
  BOOST_TEST(code_of({verb::all_reduce, all.first(2), all.subspan(1, 2)}) == errc::invalid_argument);
  BOOST_TEST(code_of({verb::all_reduce, all.first(2), all.last(1)}) == errc::invalid_argument);
  BOOST_TEST(code_of({verb::all_reduce, all.first(2), {nullptr, 2, dtype::int32}}) == errc::invalid_argument);
  BOOST_TEST(code_of({verb::all_reduce, all.first(2), {&all[2], 2, dtype::float32}}) == errc::invalid_argument);
  job.start(0, request(verb::close));
  BOOST_TEST(code_of(usual(0)) == errc::closed);
}

BOOST_AUTO_TEST_CASE(a_tag_that_differs_is_a_mismatch) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    warmed_up ranks(seed);
    const simulated_job::call& first = ranks.job.start(0, ranks.usual(0));
    ranks.job.run_for(1ms);
    const simulated_job::call& second = ranks.job.start(1, ranks.usual(1).within({.tag = 5}));
    ranks.job.run();
    BOOST_TEST(first.code() == errc::mismatch);
    BOOST_TEST(second.code() == errc::mismatch);
    BOOST_TEST(second.outcome->message.find("tag 5") != std::string::npos);
  }
}

BOOST_FIXTURE_TEST_CASE(one_that_stalls_meets_its_deadline, warmed_up) {
  const time_point deadline = job.now() + 3s;
  const simulated_job::call& alone = job.start(0, usual(0).within({.deadline = deadline}));
  job.run();
  BOOST_TEST(alone.code() == errc::timed_out);
  BOOST_TEST((job.now() >= deadline && job.now() < deadline + 1s));
}

BOOST_FIXTURE_TEST_CASE(one_that_finds_its_peer_dead_names_it, warmed_up) {
  job.kill(1);
  const simulated_job::call& alone = job.start(0, usual(0));
  job.run();
  BOOST_TEST(alone.code() == errc::rank_died);
  BOOST_TEST(alone.outcome->message.find("rank 1") != std::string::npos);
}

BOOST_AUTO_TEST_SUITE_END()
