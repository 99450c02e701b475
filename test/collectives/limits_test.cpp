// What a rank uses up, and what happens when there is no more of it.

#include "collectives/node/node.hpp"
#include "runtime/settings/validate.hpp"
#include "test/support/drill.hpp"
#include "test/support/skip.hpp"

#include <boost/test/unit_test.hpp>
#include <fmt/core.h>

#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>

BOOST_AUTO_TEST_SUITE(limits_test)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::test;
using namespace std::chrono_literals;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool sanitized = true;
#else
constexpr bool sanitized = false;
#endif

constexpr std::array links{transport::shm, transport::tcp};

struct holdings {
  std::ptrdiff_t descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  std::size_t heap = ::mallinfo2().uordblks;
  std::size_t mapped = 0;

  // A sanitizer maps memory of its own as it goes, and checks the heap itself.
  holdings() {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      if (sanitized ? line.find("memfd:") == std::string::npos : line.ends_with(']')) continue;
      mapped += std::stoull(line.substr(line.find('-') + 1), nullptr, 16) - std::stoull(line, nullptr, 16);
    }
  }
};

asio::awaitable<void> join_barrier_close(transport link) {
  const asio::any_io_executor executor = co_await asio::this_coro::executor;
  const unique_id id = unique_id::create(test_options());
  future<communicator> joining = async_join(executor, id.options_for(0, 2, test_options(link)));
  communicator second = co_await async_join(executor, id.options_for(1, 2, test_options(link)));
  communicator first = co_await joining;
  co_await when_all(first.async_barrier(), second.async_barrier());
  co_await when_all(first.async_close(), second.async_close());
}

BOOST_AUTO_TEST_CASE(rounds_of_join_barrier_and_close_leak_nothing) {
  const auto rounds = []() -> asio::awaitable<void> {
    for (int round = 0; round < 20; ++round) co_await join_barrier_close(links.at(round % 2));
    co_await pause_for(10ms);
    const holdings before;
    for (int round = 0; round < (sanitized ? 50 : 1000); ++round) co_await join_barrier_close(links.at(round % 2));
    co_await pause_for(10ms);
    const holdings after;
    BOOST_TEST(after.descriptors == before.descriptors);
    BOOST_TEST(after.mapped <= before.mapped);
    // Less than the smallest allocation in each round. The allocator's caches count as used.
    BOOST_TEST(after.heap < before.heap + 32'000);
  };
  run_coroutine(rounds());
}

constexpr int descriptor_limit = 200;

void use_up_descriptors(int spare) {
  rlimit limit{descriptor_limit, descriptor_limit};
  require(::setrlimit(RLIMIT_NOFILE, &limit) == 0, "the limit cannot be set");
  std::vector<int> taken;
  for (int file = 0; (file = ::open("/dev/null", O_RDONLY)) >= 0;) taken.push_back(file);
  for (const int file : std::span(taken).last(spare)) ::close(file);
}

bool shows_the_limit(const failure& why) {
  return why.code == errc::limit_reached &&
         why.message.find(fmt::format("the limit is {} descriptors", descriptor_limit)) != std::string::npos;
}

bool can_run_out_of_descriptors() {
  if (sanitized) skip("a sanitizer needs descriptors of its own");
  return !sanitized;
}

// Each further descriptor moves the shortage to a later step. The rank that has enough gives up when it is told to.
BOOST_AUTO_TEST_CASE(a_join_without_descriptors_shows_the_limit) {
  if (!can_run_out_of_descriptors()) return;
  for (const int starved : {0, 1}) {
    for (int spare = 0; spare < 12; ++spare) {
      drill job(2, test_options());
      const auto join = [&](options settings) -> asio::awaitable<void> {
        co_await pause_for(0ms);
        if (settings.rank == starved) use_up_descriptors(spare);
        future<communicator> joining = async_join(co_await asio::this_coro::executor, settings);
        if (settings.rank == starved) {
          const failure why = co_await failure_of(std::move(joining).then([](communicator) {}));
          require(spare > 0 || why.code, "it joined without a descriptor");
          require(!why.code || shows_the_limit(why), fmt::format("with {} to spare: {}", spare, why.message));
        }
        co_await job.meet();
      };
      job.run_processes([&](const options& settings) { run_coroutine(join(settings)); });
    }
  }
}

BOOST_AUTO_TEST_CASE(a_link_without_descriptors_shows_the_limit_on_every_rank) {
  if (!can_run_out_of_descriptors()) return;
  for (const transport link : links) {
    for (int attempt = 0; attempt < 16; ++attempt) {
      const int starved = attempt % 2;
      const int spare = attempt / 2;
      drill job(2, test_options(link));
      job.run([&](communicator& comm) -> asio::awaitable<void> {
        co_await job.meet();
        if (comm.rank() == starved) use_up_descriptors(spare);
        co_await job.meet();
        const failure why = co_await failure_of(comm.async_barrier());
        co_await job.meet();
        if (!why.code) co_return;
        require(shows_the_limit(why), fmt::format("with {} to spare: {}", spare, why.message));
        job.expect(why, errc::limit_reached, {starved}, {job.name(starved)});
      });
    }
  }
}

void interrupt_every_millisecond() {
  struct sigaction without_restart{};
  without_restart.sa_handler = [](int) {};
  ::sigaction(SIGUSR1, &without_restart, nullptr);
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGUSR1;
  timer_t timer{};
  const itimerspec period{{0, 1'000'000}, {0, 1'000'000}};
  require(::timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && ::timer_settime(timer, 0, &period, nullptr) == 0,
          "there is no timer");
}

BOOST_AUTO_TEST_CASE(a_signal_every_millisecond_changes_nothing) {
  const auto work = [](options settings) -> asio::awaitable<void> {
    communicator comm = co_await async_join(co_await asio::this_coro::executor, settings);
    for (int round = 0; round < 100; ++round) {
      std::vector<int> data(round % 10 == 0 ? 1'000'000 : 10, round);
      if (round % 20 == comm.rank()) co_await pause_for(5ms);
      co_await comm.async_all_reduce(data, sum);
      require(std::ranges::count(data, 3 * round) == std::ssize(data), "the sum is wrong");
    }
    co_await comm.async_close();
  };
  for (const transport link : links) {
    drill(3, test_options(link)).run_processes([&](const options& settings) {
      interrupt_every_millisecond();
      run_coroutine(work(settings));
    });
  }
}

BOOST_AUTO_TEST_CASE(a_job_of_too_many_ranks_is_refused) {
  BOOST_CHECK_EXCEPTION(on_one_context(detail::max_ranks + 1, test_options(), {}), error, [](const error& refusal) {
    return refusal.code() == errc::invalid_setting && refusal.failure().message.ends_with("from 1 to 4096 ranks");
  });
}

BOOST_AUTO_TEST_CASE(one_operation_too_many_fails_alone) {
  on_one_context(1, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    for (std::size_t count = 0; count < detail::node::most_operations; ++count)
      comm.async_recv(buffer_view(), 0).detach();
    const failure why = co_await failure_of(comm.async_barrier());
    BOOST_TEST((why.code == errc::limit_reached));
    BOOST_TEST(why.message == "no more than 65536 operations may be outstanding");
    BOOST_TEST(comm.is_open());
    comm.abort();
  });
}

BOOST_AUTO_TEST_SUITE_END()
