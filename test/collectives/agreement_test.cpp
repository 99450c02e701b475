#include "test/support/simulated_agreement.hpp"
#include "test/support/skip.hpp"

#include <boost/test/unit_test.hpp>

#include <numeric>

BOOST_AUTO_TEST_SUITE(agreement_test)

using namespace rondo;
using namespace rondo::detail;
using namespace rondo::test;
using namespace std::chrono_literals;

using duration = simulated_agreement::duration;
constexpr duration patience = 3s;

// Which ranks go on when `dead` are dead, and the packets between `side` and the others are dropped.
std::vector<int> winners(int size, const std::set<int>& dead, const std::set<int>& side, const failure& cause = {}) {
  dice random(1);
  simulated_agreement job(random, size);
  for (int rank = 0; rank < size; ++rank) {
    dead.contains(rank) ? job.kill(0s, rank) : job.arrive(0s, patience, {rank, size, 0, cause, {}, rank + 1U});
    for (const int other : side) {
      if (!side.contains(rank) && !dead.contains(rank)) job.cut(0s, simulated_agreement::for_good, rank, other);
    }
  }
  job.run();
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  std::erase_if(ranks, [&](int rank) { return job.is_gone(rank); });
  return ranks;
}

BOOST_AUTO_TEST_CASE(a_majority_of_the_living_goes_on_and_the_lowest_of_them_breaks_a_tie) {
  using ranks = std::vector<int>;
  BOOST_TEST(winners(5, {}, {0, 1}) == ranks({2, 3, 4}));
  BOOST_TEST(winners(4, {}, {0, 3}) == ranks({0, 3}));
  BOOST_TEST(winners(5, {0}, {2, 3}) == ranks({1, 4}));
  BOOST_TEST(winners(5, {0, 1, 2, 3}, {}) == ranks({4}));
  BOOST_TEST(winners(2, {}, {1}) == ranks({0}));
}

// Random seeds seldom hit the moment between a decision and the news of it.
BOOST_AUTO_TEST_CASE(a_decision_outlives_the_only_rank_that_knew_it) {
  dice random(1);
  int orphaned = 0;
  for (duration when = 0s; when < 5ms; when += 5us) {
    simulated_agreement job(random, 3);
    for (int rank = 0; rank < 3; ++rank) job.arrive(0s, patience, {rank, 3, 0, {}, {}, rank + 1U});
    job.kill(when, 0);
    job.run();
    if (job.decision(0) == nullptr) continue;
    BOOST_REQUIRE(job.decision(1)->group == job.decision(0)->group);
    orphaned += job.any_death_was_proven();
  }
  BOOST_TEST(orphaned > 0);
}

BOOST_AUTO_TEST_CASE(a_rank_that_is_busy_until_just_before_the_deadline_stays) {
  dice random(1);
  for (duration from = 0s; from < 3ms; from += 50us) {
    simulated_agreement job(random, 3);
    for (int rank = 0; rank < 3; ++rank) job.arrive(0s, patience, {rank, 3, 0, {}, {}, rank + 1U});
    job.freeze(from, patience - 500ms, 2);
    job.run();
    BOOST_TEST(!job.is_gone(2));
  }
}

BOOST_AUTO_TEST_CASE(a_rank_that_was_late_does_not_outlive_the_others_alone) {
  const failure silence{errc::timed_out, "", {{2, ""}}};
  BOOST_TEST(winners(3, {0, 1}, {}, silence).empty());
  BOOST_TEST(winners(3, {0}, {}, silence) == std::vector<int>({1, 2}));
}

BOOST_AUTO_TEST_CASE(no_rank_of_a_large_job_has_many_connections_however_late_its_leader) {
  for (const int size : {40, is_sanitized ? 64 : 160}) {
    dice random(size);
    simulated_agreement job(random, size);
    std::vector<std::int32_t> living;
    for (int rank = 0; rank < size; ++rank) {
      // A block of deaths, as when a host goes, and some more.
      if ((rank >= size / 2 && rank < size * 3 / 4) || rank % 17 == 3) {
        job.kill(0s, rank);
      } else {
        job.arrive(rank == 0 ? 2500ms : 0s, 1min, {rank, size, 0, {}, {}, rank + 1U});
        living.push_back(rank);
      }
    }
    job.run();
    for (const int rank : living) BOOST_REQUIRE(job.decision(rank) && job.decision(rank)->survivors == living);
    BOOST_TEST(job.most_connections() <= 40);
    BOOST_TEST((job.ended() < 4s));
  }
}

BOOST_AUTO_TEST_CASE(only_a_rank_that_is_blamed_as_dead_or_whose_host_is_silent_is_written_off) {
  enum class absence : std::uint8_t { blamed, silent, late };
  for (const absence why : {absence::blamed, absence::silent, absence::late}) {
    dice random(1);
    simulated_agreement job(random, 3);
    const failure cause{why == absence::blamed ? errc::rank_died : errc::mismatch, "", {{2, ""}}};
    for (int rank = 0; rank < 3; ++rank) {
      job.arrive(rank == 2 ? 1min : 0s, 10min, {rank, 3, 0, cause, {}, rank + 1U}, true);
      if (why == absence::silent) job.cut(0s, simulated_agreement::for_good, rank, 2);
    }
    job.run();
    BOOST_TEST(job.decision(0)->survivors.size() == (why == absence::late ? 3U : 2U));
    BOOST_TEST((job.ended() < 2min));
  }
}

BOOST_AUTO_TEST_CASE(a_rank_that_was_cut_off_does_not_get_a_late_one_written_off) {
  dice random(1);
  simulated_agreement job(random, 20);
  for (int rank = 0; rank < 20; ++rank) job.arrive(rank == 7 ? 20s : 0s, 10min, {rank, 20, 0, {}, {}, rank + 1U}, true);
  job.cut(0s, 10s, 5, 7);
  job.run();
  BOOST_TEST(job.decision(0)->survivors.size() == 20U);
}

BOOST_AUTO_TEST_CASE(a_job_that_is_stopped_during_its_recovery_goes_on) {
  dice random(1);
  simulated_agreement job(random, 3);
  for (int rank = 0; rank < 3; ++rank) {
    job.arrive(rank == 2 ? 2min + 100ms : 0s, patience, {rank, 3, 0, {}, {}, rank + 1U}, true);
    job.freeze(200ms, 2min, rank);
  }
  job.run();
  BOOST_TEST((job.decision(0) && job.decision(0)->survivors.size() == 3U));
}

BOOST_AUTO_TEST_SUITE_END()
