// Each failure of docs/failures.md, on real processes and over each link. The times are printed, not asserted.

#include "test/support/drill.hpp"
#include "test/support/network_namespace.hpp"
#include "test/support/skip.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/test/unit_test.hpp>
#include <fmt/core.h>

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <iostream>
#include <thread>

namespace {

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::test;
using namespace std::chrono_literals;

constexpr std::array drilled_links{transport::shm, transport::tcp};

// For a job in which one rank is beyond the reach of shared memory.
options options_across_hosts(transport nearby, std::chrono::milliseconds unreachable_timeout) {
  options settings = test_options(nearby);
  if (nearby != transport::tcp) settings.transports.push_back(transport::tcp);
  settings.unreachable_timeout = unreachable_timeout;
  return settings;
}

asio::awaitable<failure> all_reduce_until_failure(communicator& comm) {
  std::vector<float> data(100'000);
  failure why;
  while (!why.code) why = co_await failure_of(comm.async_all_reduce(data, sum));
  co_return why;
}

asio::awaitable<void> open_links(communicator& comm, drill& job) {
  std::vector<float> data(100'000);
  co_await comm.async_all_reduce(data, sum);
  co_await job.meet();
}

// The others are all-reducing, or else idle, when `victim` does `action`.
void drill_sudden_end(const char* title, int victim, errc code, const std::string& words,
                      const std::function<void(drill&, communicator&)>& action) {
  for (const transport link : drilled_links) {
    for (const bool idle : {false, true}) {
      drill job(4, test_options(link));
      job.run([&](communicator& comm) -> asio::awaitable<void> {
        co_await open_links(comm, job);
        if (comm.rank() == victim) action(job, comm);
        future<void> ended = comm.async_wait_failure();
        if (!idle) co_await all_reduce_until_failure(comm);
        const failure why = co_await failure_of(std::move(ended));
        job.expect(why, code, {victim}, {job.name(victim) + words});
        require(comm.failure().value().message == why.message, "failure() tells another story");
      });
      job.print_delay(fmt::format("{}, the others {}", title, idle ? "idle" : "all-reducing"));
    }
  }
}

void drill_partition(std::chrono::milliseconds unreachable_timeout) {
  for (const transport link : drilled_links) {
    in_network_namespace([&] {
      drill job(4, options_across_hosts(link, unreachable_timeout));
      job.move_last_rank_away();
      job.run([&](communicator& comm) -> asio::awaitable<void> {
        co_await open_links(comm, job);
        if (comm.rank() == 3) {
          run_command(R"(nft 'add table inet cut
              add chain inet cut in { type filter hook input priority 0; policy drop; }
              add chain inet cut out { type filter hook postrouting priority 0; policy drop; }')");
          job.strike();
        }
        const failure why = co_await all_reduce_until_failure(comm);
        // To the rank that is cut off, it is one of the others that has gone.
        const int lost = comm.rank() == 3 ? why.culprits.at(0).rank % 3 : 3;
        job.expect(why, errc::unreachable, {lost}, {job.name(lost) + " is unreachable"});
      });
      job.print_delay(fmt::format("cut off, with a limit of {} ms", unreachable_timeout.count()));
    });
  }
}

// The busy rank is on another host, so that its control connections are TCP's and can time out.
void drill_busy_rank(transport link, std::chrono::milliseconds unreachable_timeout, std::chrono::seconds busy) {
  in_network_namespace([&] {
    drill job(4, options_across_hosts(link, unreachable_timeout));
    job.move_last_rank_away();
    job.run([&](communicator& comm) -> asio::awaitable<void> {
      std::vector<int> data(4'000'000, 1);
      co_await comm.async_all_reduce(data, sum);
      future<void> pending = comm.async_all_reduce(data, sum);
      if (comm.rank() >= 2) std::this_thread::sleep_for(busy);
      co_await pending;
      require(std::ranges::count(data, 16) == std::ssize(data), "the sum is wrong");
    });
  });
}

// Rank 2 makes another call than the rest. Any rank may be the one that it is compared with.
void drill_disagreement(const char* title, const std::vector<std::string>& words,
                        const std::function<future<void>(communicator&, std::span<float>, bool odd)>& call) {
  for (const transport link : drilled_links) {
    drill job(4, test_options(link));
    job.run([&](communicator& comm) -> asio::awaitable<void> {
      co_await open_links(comm, job);
      std::vector<float> data(64);
      if (comm.rank() == 2) job.strike();
      failure why = co_await failure_of(call(comm, data, comm.rank() == 2));
      if (!why.code) why = co_await failure_of(comm.async_barrier());
      const int other = why.culprits.at(why.culprits.at(0).rank == 2 ? 1 : 0).rank;
      job.expect(why, errc::mismatch, {std::min(other, 2), std::max(other, 2)}, words);
    });
    job.print_delay(fmt::format("disagreement on the {}", title));
  }
}

// Rank 2 `stalls` in place of calling the barrier.
void drill_hold_up(const char* title, const std::string& words, const std::function<void(drill&)>& stall) {
  for (const transport link : drilled_links) {
    drill job(4, test_options(link));
    job.run([&](communicator& comm) -> asio::awaitable<void> {
      co_await open_links(comm, job);
      if (comm.rank() == 2) stall(job);
      // One rank's deadline comes first, or it could fail the others before they have warned.
      if (comm.rank() == 0) job.strike();
      const call_options soon{.deadline = std::chrono::steady_clock::now() + (comm.rank() == 0 ? 2s : 60s)};
      future<void> pending = comm.rank() == 2 ? comm.async_wait_failure() : comm.async_barrier(soon);
      const failure why = co_await failure_of(std::move(pending));
      job.expect(why, errc::timed_out, {2}, {"the deadline passed: barrier #1", job.name(2) + words});
      require(why.operation == 1, "the operation is wrong");
      require(comm.rank() != 0 || job.log().find(job.name(2) + words) != std::string::npos, "there was no warning");
    });
    job.print_delay(fmt::format("{}, with a deadline of 2000 ms", title));
  }
}

std::chrono::nanoseconds thread_cpu_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(drills_test)

BOOST_AUTO_TEST_CASE(a_killed_rank_is_named) {
  drill_sudden_end("rank 2 killed", 2, errc::rank_died, " died", [](drill& job, communicator&) { job.die(); });
  drill_sudden_end("rank 0 killed", 0, errc::rank_died, " died", [](drill& job, communicator&) { job.die(); });
}

BOOST_AUTO_TEST_CASE(a_forked_child_does_not_hide_a_death) {
  drill_sudden_end("killed with a child alive", 1, errc::rank_died, " died", [](drill& job, communicator&) {
    job.leave_a_child();
    job.die();
  });
}

BOOST_AUTO_TEST_CASE(a_host_that_is_cut_off_is_named) { drill_partition(2s); }

BOOST_AUTO_TEST_CASE(a_frozen_rank_is_named_in_a_warning_and_at_the_deadline) {
  drill_hold_up("frozen", " is not answering", [](drill& job) { job.freeze(); });
}

BOOST_AUTO_TEST_CASE(so_is_a_rank_that_never_calls) {
  drill_hold_up("never calls", " has not made the call", [](drill&) {});
}

BOOST_AUTO_TEST_CASE(a_disagreement_shows_both_calls) {
  using floats = std::span<float>;
  drill_disagreement("collective", {"all_reduce #1", "broadcast #1"}, [](communicator& comm, floats data, bool odd) {
    return odd ? comm.async_broadcast(data, 0) : comm.async_all_reduce(data, sum);
  });
  drill_disagreement("count", {"(64 x float32", "(63 x float32"}, [](communicator& comm, floats data, bool odd) {
    return comm.async_all_reduce(data.first(odd ? 63 : 64), sum);
  });
  drill_disagreement("type", {"64 x float32", "64 x int32"}, [](communicator& comm, floats data, bool odd) {
    return comm.async_all_reduce(buffer_view(data.data(), data.size(), odd ? dtype::int32 : dtype::float32), sum);
  });
  drill_disagreement("reduction", {"float32, sum", "float32, max"}, [](communicator& comm, floats data, bool odd) {
    return comm.async_all_reduce(data, odd ? max : sum);
  });
  drill_disagreement("root", {"root 0", "root 3"},
                     [](communicator& comm, floats data, bool odd) { return comm.async_broadcast(data, odd ? 3 : 0); });
}

BOOST_AUTO_TEST_CASE(ranks_that_only_wait_for_each_other_find_out) {
  for (const transport link : drilled_links) {
    drill job(2, test_options(link));
    job.run([&](communicator& comm) -> asio::awaitable<void> {
      std::array<int, 1> data{};
      job.strike();
      const failure why = co_await failure_of(comm.async_broadcast(data, 1 - comm.rank()));
      job.expect(why, errc::mismatch, {0, 1}, {job.name(0), job.name(1), "root 0", "root 1"});
    });
    job.print_delay("each takes the other for the root");
  }
}

BOOST_AUTO_TEST_CASE(two_roots_find_out_at_close) {
  for (const transport link : drilled_links) {
    drill job(2, test_options(link));
    job.run([&](communicator& comm) -> asio::awaitable<void> {
      co_await open_links(comm, job);
      std::array<int, 1> data{};
      co_await failure_of(comm.async_broadcast(data, comm.rank()));
      const failure why = co_await failure_of(comm.async_close({.deadline = std::chrono::steady_clock::now() + 60s}));
      job.expect(why, errc::mismatch, {0, 1}, {job.name(0), job.name(1), "root 0", "root 1"});
    });
  }
}

BOOST_AUTO_TEST_CASE(a_rank_that_cancels_is_named) {
  asio::cancellation_signal signal;
  std::vector<float> data(100'000);
  drill_sudden_end("cancelled", 1, errc::cancelled, " cancelled send", [&](drill& job, communicator& comm) {
    comm.async_send(data, 0, asio::bind_cancellation_slot(signal.slot(), [](error_code) {}));
    job.strike();
    signal.emit(asio::cancellation_type::terminal);
  });
}

BOOST_AUTO_TEST_CASE(a_rank_that_aborts_is_named) {
  drill_sudden_end("aborted", 3, errc::aborted, " aborted: disk full", [](drill& job, communicator& comm) {
    job.strike();
    std::thread([&] { comm.abort("disk full"); }).join();
  });
}

BOOST_AUTO_TEST_CASE(a_rank_that_has_no_memory_for_a_link_is_named) {
  if (is_sanitized) return skip("a sanitizer cannot live with a limit on address space");
  // The higher rank makes the memory, and both map it.
  for (const int victim : {0, 1}) {
    options settings = test_options(transport::shm);
    settings.transports.push_back(transport::tcp);
    drill job(2, settings);
    job.run([&](communicator& comm) -> asio::awaitable<void> {
      rlim_t pages = 0;
      std::ifstream("/proc/self/statm") >> pages;
      const rlimit tight{(pages * ::getpagesize()) + (600 << 10), RLIM_INFINITY};
      require(comm.rank() != victim || ::setrlimit(RLIMIT_AS, &tight) == 0, "the limit was not set");
      co_await job.meet();
      const failure why = co_await failure_of(comm.async_barrier());
      job.expect(why, errc::limit_reached, {victim}, {job.name(victim), "memory"});
    });
  }
}

BOOST_AUTO_TEST_CASE(a_rank_that_blocks_its_io_context_is_not_dead) {
  for (const transport link : drilled_links) drill_busy_rank(link, 2s, 3s);
}

BOOST_AUTO_TEST_CASE(slower_ranks_finish_after_one_has_closed) {
  for (const transport link : drilled_links) {
    for (const int size : {4, 16}) {
      drill job(size, test_options(link));
      job.run([&](communicator& comm) -> asio::awaitable<void> {
        std::vector<int> data(16);
        co_await comm.async_broadcast(data, 0);
        if (comm.rank() == 0) {
          std::ranges::fill(data, 7);
          co_await comm.async_broadcast(data, 0);
          co_await comm.async_close({.deadline = std::chrono::steady_clock::now() + 50ms});
        }
        co_await job.meet();
        if (comm.rank() != 0) co_await comm.async_broadcast(data, 0);
        require(std::ranges::count(data, 7) == std::ssize(data), "the data was lost");
      });
    }
  }
}

BOOST_AUTO_TEST_CASE(a_rank_that_closes_too_early_is_named) {
  for (const transport link : drilled_links) {
    drill job(16, test_options(link));
    job.run([&](communicator& comm) -> asio::awaitable<void> {
      co_await open_links(comm, job);
      if (comm.rank() == 5) co_await comm.async_close();
      co_await job.meet();
      if (comm.rank() == 5) co_return;
      const failure why = co_await failure_of(comm.async_barrier());
      job.expect(why, errc::rank_left, {5}, {job.name(5) + " closed after 1 collectives"});
    });
  }
}

BOOST_AUTO_TEST_CASE(a_death_is_named_after_all_its_neighbours_have_closed) {
  constexpr std::array neighbours_of_0{1, 2, 4, 8, 12, 14, 15};
  for (const transport link : drilled_links) {
    options settings = test_options(link);
    settings.log_level = log_level::debug;
    drill job(16, settings);
    job.run([&](communicator& comm) -> asio::awaitable<void> {
      co_await open_links(comm, job);
      const bool leaves = std::ranges::count(neighbours_of_0, comm.rank()) > 0;
      if (leaves) co_await comm.async_close();
      co_await job.meet();
      if (leaves) co_return;
      if (comm.rank() == 0) {
        while (job.log().find("rank 3 is a new control neighbour") == std::string::npos) co_await pause_for(1ms);
        job.die();
      }
      const failure why = co_await failure_of(comm.async_wait_failure());
      job.expect(why, errc::rank_died, {0}, {job.name(0) + " died"});
    });
    job.print_delay("killed after 7 of 16 have closed");
  }
}

BOOST_AUTO_TEST_SUITE_END()

// These take minutes, so they run only when they are asked for by name.
BOOST_AUTO_TEST_SUITE(long_drills, *boost::unit_test::disabled())

BOOST_AUTO_TEST_CASE(cut_off) { drill_partition(options().unreachable_timeout); }

BOOST_AUTO_TEST_CASE(busy) { drill_busy_rank(transport::shm, options().unreachable_timeout, 30s); }

// Each figure includes the reactor's work before the handler.
BOOST_AUTO_TEST_CASE(handler_times) {
  for (const transport link : drilled_links) {
    drill(2, test_options(link)).run_processes([&](const options& settings) {
      asio::io_context io;
      std::vector<float> data(std::size_t{64} << 20U);
      future<communicator> joining = async_join(io.get_executor(), settings);
      while (!joining.ready()) io.run_one();
      communicator comm = joining.get();

      std::vector<float> times;
      for (int round = 0; round < 20; ++round) {
        future<void> pending = comm.async_all_reduce(data, sum);
        while (!pending.ready()) {
          const std::chrono::nanoseconds before = thread_cpu_time();
          io.run_one();
          times.push_back(std::chrono::duration<float, std::micro>(thread_cpu_time() - before).count());
        }
        pending.get();
      }
      comm.async_close().detach();
      io.run();
      std::ranges::sort(times);
      std::cout << fmt::format("{}, rank {}: of {} handlers, half take {:.0f} us, 99% {:.0f} us, all {:.0f} us\n",
                               to_string(link), settings.rank, times.size(), times[times.size() / 2],
                               times[times.size() * 99 / 100], times.back());
    });
  }
}

BOOST_AUTO_TEST_SUITE_END()
