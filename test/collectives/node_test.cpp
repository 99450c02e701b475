#include "test/support/collective_case.hpp"
#include "test/support/simulated_job.hpp"

#include <boost/test/unit_test.hpp>

BOOST_AUTO_TEST_SUITE(node_test)

using namespace rondo;
using namespace rondo::detail;
using namespace rondo::test;

// A failed rank's links outlive the failure by a moment, in which a peer may still read what they lent.
BOOST_AUTO_TEST_CASE(a_rank_that_fails_spoils_no_partial_sum_that_it_has_lent) {
  int successes = 0;
  for (std::uint64_t seed = 1; seed <= 1000; ++seed) {
    dice random(seed);
    const collective_case sums(random, collective::reduce_scatter, dtype::int32, sum, 3, 4);
    simulated_job job(random, topology(std::vector<std::uint64_t>{1, 1, 1}), {algorithm::ring});
    const std::array calls{&job.start(0, sums.request_of(0)), &job.start(1, sums.request_of(1)),
                           &job.start(2, sums.request_of(2))};
    for (auto turns = random.below(60); turns > 0; --turns) job.step();
    if (calls[0]->completions > 0) continue;
    job.node(0).abort(errc::aborted, "aborted");
    job.run();
    for (const int rank : {1, 2}) {
      if (!calls.at(rank)->succeeded()) continue;
      BOOST_TEST(sums.fault_of(rank).empty(), sums.fault_of(rank));
      ++successes;
    }
  }
  BOOST_TEST(successes > 0);
}

BOOST_AUTO_TEST_CASE(time_for_which_a_job_is_stopped_does_not_count_against_its_timeout) {
  dice random(1);
  simulated_job job(random, topology(std::vector<std::uint64_t>{1, 2}), {});
  const simulated_job::call& waiting = job.start(0, request(verb::barrier));
  job.run_for(simulated_job::timeout / 4);
  for (const bool is_stopped : {true, false}) {
    for (const int rank : {0, 1}) job.freeze(rank, is_stopped);
    job.run_for(is_stopped ? 5 * simulated_job::timeout : simulated_job::timeout / 2);
  }
  BOOST_TEST(waiting.completions == 0);
  job.run_for(simulated_job::timeout / 2);
  BOOST_TEST((waiting.code() == errc::timed_out));
}

// A peer that answers the dial drops the old carrier, with what has just arrived on it.
BOOST_AUTO_TEST_CASE(a_close_waits_for_its_own_dial) {
  dice random(1);
  simulated_job job(random, topology(std::vector<std::uint64_t>{1, 2}), {}, false, true);
  for (const int rank : {0, 1}) job.start(rank, request(verb::barrier));
  job.run();
  job.node(0).renew({1, lane::collective});
  const redial wish = job.node(0).links().take_redials().at(0);
  const simulated_job::call& closing = job.start(0, request(verb::close));
  job.run_for(std::chrono::seconds(1));
  BOOST_TEST(closing.completions == 0);
  job.node(0).redial_failed(wish.id, wish.generation, {errc::unreachable});
  job.run_for(std::chrono::milliseconds(100));
  BOOST_TEST(closing.succeeded());
}

BOOST_AUTO_TEST_SUITE_END()
