#include "runtime/async/fair_mutex.hpp"
#include "runtime/async/poller.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/test/unit_test.hpp>

#include <thread>

BOOST_AUTO_TEST_SUITE(waiting_test)

using namespace rondo::detail;
using namespace std::chrono_literals;

BOOST_AUTO_TEST_CASE(a_thread_that_waits_for_the_mutex_comes_before_its_holders_next_turn) {
  fair_mutex mutex;
  for (int round = 0; round < 100; ++round) {
    bool has_had_it = false;
    mutex.lock();
    BOOST_TEST(!mutex.is_wanted());
    const std::jthread other([&] {
      const std::lock_guard held(mutex);
      has_had_it = true;
    });
    while (!mutex.is_wanted()) std::this_thread::yield();
    mutex.unlock();
    const std::lock_guard again(mutex);
    BOOST_TEST(has_had_it);
  }
}

spin_policy::duration time_wasted(spin_policy& policy, int waits) {
  spin_policy::duration total{};
  for (; waits > 0; --waits) {
    total += policy.limit();
    policy.wasted();
  }
  return total;
}

BOOST_AUTO_TEST_CASE(spinning_that_never_pays_all_but_stops_and_comes_back_when_it_does) {
  spin_policy policy({}, {});
  BOOST_TEST((time_wasted(policy, 1000) < 1000 * 10us));
  BOOST_TEST(!policy.is_paying());
  // It still tries, or it would never learn that things have changed.
  BOOST_TEST((time_wasted(policy, spin_policy::most_short_spins + 1) > spin_policy::longest));
  policy.paid();
  BOOST_TEST(policy.is_paying());
  BOOST_TEST((time_wasted(policy, 2) == 2 * spin_policy::longest));
}

BOOST_AUTO_TEST_CASE(a_quota_shortens_the_spin_and_a_setting_fixes_it) {
  BOOST_TEST((spin_policy({}, {.for_quota = true}).limit() == spin_policy::longest_under_quota));
  spin_policy fixed(1ms, {.for_quota = true});
  BOOST_TEST((time_wasted(fixed, 100) == 100ms));
  const spin_policy none(0ms, {});
  BOOST_TEST((none.limit() == 0ms && !none.is_paying()));
}

BOOST_AUTO_TEST_CASE(another_threads_calls_do_not_keep_a_wait_spinning) {
  boost::asio::io_context io;
  poller waiting(io.get_executor(), {}, {}, {});
  const auto interrupted = [](time_point) { return poller::activity::interrupted; };
  const time_point start = rondo::detail::clock::now();
  BOOST_TEST((waiting.take_turn(start, interrupted) == poller::advice::go_on));
  BOOST_TEST((waiting.take_turn(start + (spin_policy::longest / 2), interrupted) == poller::advice::go_on));
  BOOST_TEST((waiting.take_turn(start + spin_policy::longest, interrupted) == poller::advice::sleep));
}

BOOST_AUTO_TEST_SUITE_END()
