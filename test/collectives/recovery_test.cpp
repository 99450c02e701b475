// Recovery and admission on real sockets. Ranks that die or freeze are forked processes that signal themselves.

#include "test/support/expect_error.hpp"
#include "test/support/local_job.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/test/unit_test.hpp>
#include <fmt/core.h>

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

BOOST_AUTO_TEST_SUITE(recovery_test)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::test;
using namespace std::chrono_literals;
using steady = std::chrono::steady_clock;

constexpr std::array links{transport::shm, transport::tcp};

// A job with a process for each rank. `body` uses `require`.
class forked_job {
 public:
  forked_job(int size, const options& settings, const rank_body& body) : id_(unique_id::create(settings)) {
    for (int rank = 0; rank < size; ++rank) {
      const pid_t child = ::fork();
      if (child == 0) be_rank(id_.options_for(rank, size, settings), body);
      BOOST_REQUIRE(child > 0);
      processes_.push_back(child);
    }
  }
  forked_job(const forked_job&) = delete;
  forked_job& operator=(const forked_job&) = delete;
  ~forked_job() {
    for (const pid_t each : processes_) {
      if (each != 0 && ::kill(each, SIGKILL) == 0) ::waitpid(each, nullptr, 0);
    }
  }

  void expect_success(const std::vector<int>& ranks) {
    for (const int rank : ranks) {
      int status = -1;
      ::waitpid(std::exchange(processes_[rank], 0), &status, 0);
      BOOST_TEST(status == 0, "rank " << rank << " ended with the status " << status);
    }
  }

  void wait_until_frozen(int rank) { ::waitpid(processes_[rank], nullptr, WUNTRACED); }
  void thaw(int rank) { ::kill(processes_[rank], SIGCONT); }

 private:
  static asio::awaitable<void> play(options settings, const rank_body& body) {
    communicator comm = co_await async_join(co_await asio::this_coro::executor, settings);
    co_await body(comm);
    if (comm.is_open()) co_await comm.async_close();
  }

  [[noreturn]] static void be_rank(const options& settings, const rank_body& body) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      run_coroutine(play(settings, body));
      ::_exit(0);
    } catch (const std::exception& trouble) {
      fmt::print(stderr, "rank {}: {}\n", settings.rank, trouble.what());
      ::_exit(1);
    }
  }

  unique_id id_;
  std::vector<pid_t> processes_;
};

// A value that forked processes share.
template <class T>
std::shared_ptr<std::atomic<T>> shared_value() {
  void* const page = ::mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  BOOST_REQUIRE(page != MAP_FAILED);
  return {new (page) std::atomic<T>(), [](void* mapped) { ::munmap(mapped, sizeof(T)); }};
}

void signal_self(int number) { ::kill(::getpid(), number); }
call_options within(steady::duration time) { return {.deadline = steady::now() + time}; }

asio::awaitable<failure> failure_to_get(future<communicator> successor) {
  try {
    co_await successor;
    co_return failure();
  } catch (const error& trouble) {
    co_return trouble.failure();
  }
}

// A bit for each `name` that takes part in an all-reduce.
asio::awaitable<int> attendance(communicator& comm, int name) {
  std::array<int, 1> bits{1 << name};
  co_await comm.async_all_reduce(bits, sum);
  co_return bits[0];
}

// Collective 0 succeeds everywhere before `victim` sends itself `number`, and collective 1 nowhere.
asio::awaitable<void> lose(communicator& comm, int victim, int number, std::atomic<int>& passed) {
  co_await comm.async_barrier();
  ++passed;
  while (passed < comm.size()) co_await pause_for(1ms);
  if (comm.rank() == victim) signal_self(number);
}

BOOST_AUTO_TEST_CASE(the_survivors_of_a_kill_go_on) {
  for (const transport link : links) {
    for (const auto& [size, victim] : {std::pair{4, 0}, {4, 2}, {2, 0}, {2, 1}, {7, 3}}) {
      const auto passed = shared_value<int>();
      recovery expected{.first_incomplete = 1};
      std::vector<int> survivors;
      for (int rank = 0; rank < size; ++rank) {
        expected.new_ranks.push_back(rank == victim ? -1 : static_cast<int>(survivors.size()));
        if (rank != victim) survivors.push_back(rank);
      }
      forked_job(size, test_options(link), [&](communicator& comm) -> asio::awaitable<void> {
        const int name = comm.rank();
        require(!comm.recovery(), "a join has a predecessor");
        co_await lose(comm, victim, SIGKILL, *passed);
        const failure why = co_await failure_of(comm.async_barrier());
        require(why.code == errc::rank_died, why.message);
        comm = co_await comm.async_recover();
        require(comm.recovery() == expected && comm.rank() == expected.new_ranks[name], "the recovery is wrong");
        require(co_await attendance(comm, name) == (1 << size) - 1 - (1 << victim), "the sum is wrong");
      }).expect_success(survivors);
    }
  }
}

// The second victim leads the recovery or follows it, and dies at ever later points of it.
BOOST_AUTO_TEST_CASE(a_second_death_during_recovery_is_survived) {
  for (int trial = 0; trial < 24; ++trial) {
    const int second = trial % 4 < 2 ? 1 : 3;
    const auto passed = shared_value<int>();
    forked_job(5, test_options(links.at(trial % 2)), [&](communicator& comm) -> asio::awaitable<void> {
      const int name = comm.rank();
      co_await lose(comm, 0, SIGKILL, *passed);
      co_await failure_of(comm.async_wait_failure());
      if (name == second) {
        const future<communicator> unfinished = comm.async_recover();
        for (int turn = 0; turn < trial * trial / 2 && !unfinished.ready(); ++turn) co_await pause_for(0ms);
        signal_self(SIGKILL);
      }
      do {
        comm = co_await comm.async_recover();
      } while ((co_await failure_of(comm.async_barrier())).code);
      require(co_await attendance(comm, name) == 0b11110 - (1 << second), "the sum is wrong");
    }).expect_success({2, 4 - second, 4});
  }
}

BOOST_AUTO_TEST_CASE(a_frozen_rank_is_left_out_and_learns_so_when_it_wakes) {
  for (const auto& [link, sleeper] : {std::pair{transport::shm, 0}, {transport::tcp, 2}}) {
    const auto passed = shared_value<int>();
    const auto gone_on = shared_value<int>();
    const auto has_learnt = shared_value<bool>();
    forked_job job(3, test_options(link), [&](communicator& comm) -> asio::awaitable<void> {
      const int name = comm.rank();
      co_await lose(comm, sleeper, SIGSTOP, *passed);
      co_await failure_of(comm.async_barrier(within(200ms)));
      if (name == sleeper) {
        const failure why = co_await failure_to_get(comm.async_recover());
        *has_learnt = true;
        co_return require(why.code == errc::no_quorum && why.message.find("left out") != std::string::npos,
                          why.message);
      }
      comm = co_await comm.async_recover(within(2s));
      ++*gone_on;
      while (!*has_learnt) co_await pause_for(1ms);
      require(co_await attendance(comm, name) == 0b111 - (1 << sleeper), "the sum is wrong");
    });
    job.wait_until_frozen(sleeper);
    for (const auto hung = steady::now() + 1min; *gone_on < 2 && steady::now() < hung;) ::usleep(1000);
    job.thaw(sleeper);
    job.expect_success({0, 1, 2});
  }
}

BOOST_AUTO_TEST_CASE(silence_proves_no_death_and_so_leaves_no_quorum) {
  const auto passed = shared_value<int>();
  forked_job(2, test_options(transport::tcp), [&](communicator& comm) -> asio::awaitable<void> {
    co_await lose(comm, 0, SIGSTOP, *passed);
    const failure why = co_await failure_to_get(comm.async_recover(within(0s)));
    require(why.code == errc::no_quorum && why.culprits.size() == 1 && why.culprits[0].rank == 0, why.message);
    require((co_await failure_to_get(comm.async_recover())).code == errc::closed, "it got a second try");
  }).expect_success({1});
}

BOOST_AUTO_TEST_CASE(a_rank_that_wakes_after_the_job_has_ended_does_not_go_on_alone) {
  const auto passed = shared_value<int>();
  forked_job job(2, test_options(), [&](communicator& comm) -> asio::awaitable<void> {
    co_await lose(comm, 1, SIGSTOP, *passed);
    // Rank 1 recovers first thing, before its reactor has seen the news.
    if (comm.rank() == 0) co_await failure_of(comm.async_barrier(within(200ms)));
    const failure why = co_await failure_to_get(comm.async_recover(within(0s)));
    require(why.code == (comm.rank() == 0 ? error_code() : errc::no_quorum), why.message);
  });
  job.wait_until_frozen(1);
  job.expect_success({0});
  job.thaw(1);
  job.expect_success({1});
}

BOOST_AUTO_TEST_CASE(all_stay_after_a_mismatch_and_after_an_abort) {
  for (const transport link : links) {
    on_one_context(4, test_options(link), [](communicator& comm) -> asio::awaitable<void> {
      std::vector<int> data(comm.rank() == 2 ? 3 : 4);
      BOOST_TEST((co_await failure_of(comm.async_all_reduce(data, sum))).code == errc::mismatch);
      comm = co_await comm.async_recover();
      BOOST_TEST((comm.recovery() == recovery{{0, 1, 2, 3}, 0}));
      if (comm.rank() != 3) {
        const failure why = co_await failure_of(comm.async_wait_failure());
        BOOST_TEST((why.code == errc::aborted && why.message.find("async_recover") != std::string::npos), why.message);
      }
      comm = co_await comm.async_recover();
      const int present = co_await attendance(comm, comm.rank());
      BOOST_TEST(present == 0b1111);
    });
  }
}

BOOST_AUTO_TEST_CASE(successors_follow_each_other_on_many_threads) {
  constexpr int threads = 4;
  const rank_body body = [](communicator& comm) -> asio::awaitable<void> {
    for (int round = 0; round < 10; ++round) {
      future<communicator> successor = round % 2 == 0 ? comm.async_recover() : comm.async_admit();
      comm = co_await successor;
      require(comm.size() == 4, "a rank was lost");
    }
    require(co_await attendance(comm, comm.rank()) == 0b1111, "the sum is wrong");
  };
  on_one_context(4, test_options(), body, threads);
}

BOOST_AUTO_TEST_CASE(a_rank_that_cancels_its_recovery_is_not_waited_for) {
  on_one_context(3, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    if (comm.rank() != 0) {
      co_await failure_of(comm.async_wait_failure());
      co_await pause_for(20ms);
      do {
        comm = co_await comm.async_recover();
      } while ((co_await failure_of(comm.async_barrier())).code);
      BOOST_TEST(comm.size() == 2);
      co_return;
    }
    asio::cancellation_signal signal;
    std::optional<error_code> result;
    comm.async_recover(
        asio::bind_cancellation_slot(signal.slot(), [&](error_code code, communicator) { result = code; }));
    signal.emit(asio::cancellation_type::terminal);
    while (!result) co_await pause_for(1ms);
    BOOST_TEST(*result == errc::cancelled);
  });
}

BOOST_AUTO_TEST_CASE(the_context_may_be_destroyed_during_a_recovery) {
  for (std::size_t handlers = 0; handlers < 400; handlers += 13) {
    std::vector<communicator> ranks;
    asio::io_context io;
    async_join_local(io.get_executor(), 3, test_options(),
                     [&](error_code, std::vector<communicator> all) { ranks = std::move(all); });
    while (ranks.empty()) BOOST_REQUIRE(io.run_one() == 1);
    for (communicator& comm : ranks) comm.async_admit([](error_code, communicator) {});
    for (std::size_t left = handlers; left > 0; --left) io.poll_one();
  }
}

options applying_to(const communicator& comm, int rank, transport link) {
  options settings = test_options(link);
  settings.secret = "shared";
  settings.root = comm.address_of(rank);
  return settings;
}

// `join_local` makes up a secret that no newcomer could know.
template <class Body>
void with_secret(int size, transport link, Body body) {
  options settings = test_options(link);
  const unique_id id = unique_id::create(settings);
  asio::io_context io;
  std::vector<communicator> ranks(size);
  for (int rank = 0; rank < size; ++rank) {
    settings = id.options_for(rank, size, settings);
    settings.secret = "shared";
    async_join(io.get_executor(), settings,
               [&, rank](error_code, communicator comm) { ranks[rank] = std::move(comm); });
  }
  while (!std::ranges::all_of(ranks, &communicator::is_open)) BOOST_REQUIRE(io.run_one() == 1);
  asio::co_spawn(io, body(std::move(ranks)), [](const std::exception_ptr& thrown) {
    if (thrown) std::rethrow_exception(thrown);
  });
  io.run();
}

asio::awaitable<void> check_successors(std::vector<future<communicator>> pending, const recovery& expected) {
  std::vector<communicator> ranks;
  ranks.reserve(pending.size());
  for (future<communicator>& each : pending) ranks.push_back(co_await each);
  std::vector<future<void>> barriers;
  for (communicator& comm : ranks) {
    BOOST_TEST(
        (comm.recovery() == expected && comm.rank() == std::ssize(barriers) && comm.size() == std::ssize(ranks)));
    barriers.push_back(comm.async_barrier());
  }
  for (future<void>& each : barriers) co_await each;
}

BOOST_AUTO_TEST_CASE(newcomers_are_admitted_through_any_member) {
  for (const transport link : links) {
    with_secret(3, link, [link](std::vector<communicator> ranks) -> asio::awaitable<void> {
      future<communicator> first = async_join_running(ranks[0].get_executor(), applying_to(ranks[0], 1, link));
      future<communicator> second = async_join_running(ranks[0].get_executor(), applying_to(ranks[0], 2, link));
      while (ranks[1].applicants() + ranks[2].applicants() < 2) co_await pause_for(1ms);
      BOOST_TEST(ranks[0].applicants() == 0);
      std::vector<future<communicator>> pending;
      pending.reserve(ranks.size() + 2);
      for (communicator& comm : ranks) pending.push_back(comm.async_admit());
      pending.push_back(std::move(first));
      pending.push_back(std::move(second));
      const recovery expected{{0, 1, 2}, 1};
      co_await check_successors(std::move(pending), expected);
      BOOST_TEST(std::ranges::none_of(ranks, &communicator::is_open));
    });
  }
}

BOOST_AUTO_TEST_CASE(growing_leaves_the_old_communicator_and_its_calls_alone) {
  with_secret(2, transport::shm, [](std::vector<communicator> ranks) -> asio::awaitable<void> {
    future<message> standing = ranks[0].async_recv_message();
    future<void> unanswered = ranks[0].async_wait_applicant();
    future<void> applied = ranks[1].async_wait_applicant();
    future<communicator> newcomer =
        async_join_running(ranks[1].get_executor(), applying_to(ranks[1], 1, transport::shm));
    co_await applied;
    BOOST_TEST((ranks[1].applicants() == 1 && !unanswered.ready()));

    // In a coroutine, g++ 15 may never destroy a tuple that only a structured binding holds.
    auto grown = co_await when_all(ranks[0].async_grow(), ranks[1].async_grow(), std::move(newcomer));
    auto& [first, second, third] = grown;
    BOOST_TEST((first.recovery() == recovery{{0, 1}, 0} && third.rank() == 2));
    BOOST_TEST((third.member_id(1) == ranks[0].member_id(1) && third.member_id(1) != third.member_id(2)));
    co_await when_all(first.async_barrier(), second.async_barrier(), third.async_barrier());

    first.abort();
    const auto recovered = co_await when_all(first.async_recover(), second.async_recover(), third.async_recover());
    BOOST_TEST(std::get<0>(recovered).member_id(2) == third.member_id(2));
    co_await ranks[1].async_send(buffer_view(), 0);
    BOOST_TEST((co_await standing).source() == 1);
    co_await when_all(ranks[0].async_close(), ranks[1].async_close());
    const failure why = co_await failure_of(std::move(unanswered));
    BOOST_TEST((why.code == errc::closed));
  });
}

BOOST_AUTO_TEST_CASE(a_newcomer_on_the_port_of_a_dead_rank_does_not_hide_the_death) {
  with_secret(2, transport::tcp, [](std::vector<communicator> ranks) -> asio::awaitable<void> {
    options replacement = applying_to(ranks[1], 1, transport::tcp);
    const std::uint16_t port = address::parse(ranks[1].address_of(0)).port();
    replacement.port = {port, port};
    ranks[0] = {};
    const future<communicator> waiting = async_join_running(ranks[1].get_executor(), replacement);
    co_await pause_for(50ms);
    const communicator survivor = co_await ranks[1].async_recover();
    BOOST_TEST(survivor.size() == 1);
  });
}

BOOST_AUTO_TEST_CASE(an_admission_and_a_recovery_meet_when_a_member_is_lost) {
  with_secret(3, transport::shm, [](std::vector<communicator> ranks) -> asio::awaitable<void> {
    options settings = applying_to(ranks[0], 1, transport::shm);
    future<communicator> newcomer = async_join_running(ranks[0].get_executor(), settings);
    while (ranks[1].applicants() == 0) co_await pause_for(1ms);
    std::vector<future<communicator>> pending;
    pending.push_back(ranks[1].async_admit());
    ranks[0] = {};
    pending.push_back(ranks[2].async_recover());
    pending.push_back(std::move(newcomer));
    const recovery expected{{-1, 0, 1}, 0};
    co_await check_successors(std::move(pending), expected);
  });
}

BOOST_AUTO_TEST_CASE(a_newcomer_that_does_not_fit_or_is_not_admitted_is_told_why) {
  with_secret(1, transport::shm, [](std::vector<communicator> ranks) -> asio::awaitable<void> {
    const auto executor = ranks[0].get_executor();
    options settings = applying_to(ranks[0], 0, transport::tcp);
    failure why = co_await failure_to_get(async_join_running(executor, settings));
    BOOST_TEST((why.code == errc::mismatch && why.message.find("RONDO_TRANSPORT=tcp") != std::string::npos),
               why.message);

    settings = applying_to(ranks[0], 0, transport::shm);
    settings.join_timeout = 100ms;
    why = co_await failure_to_get(async_join_running(executor, settings));
    BOOST_TEST(why.code == errc::timed_out, why.message);
    while (ranks[0].applicants() > 0) co_await pause_for(1ms);

    settings.join_timeout = 1min;
    settings.secret = "guessed";
    why = co_await failure_to_get(async_join_running(executor, settings));
    BOOST_TEST(why.code == errc::authentication_failed, why.message);
    BOOST_TEST(ranks[0].is_open());
  });
}

BOOST_AUTO_TEST_SUITE_END()

// It runs only when it is named.
BOOST_AUTO_TEST_SUITE(recovery_benchmark, *boost::unit_test::disabled())

using namespace recovery_test;

// From the signal until the last survivor has the result of an all-reduce.
double milliseconds_to_recover(transport link, int victim) {
  const auto killed = shared_value<steady::time_point>();
  const auto recovered = shared_value<steady::time_point>();
  std::vector<int> survivors{0, 1, 2, 3};
  std::erase(survivors, victim);
  forked_job(4, test_options(link), [&](communicator& comm) -> asio::awaitable<void> {
    std::vector<float> data(256);
    for (int step = 0; !(co_await failure_of(comm.async_all_reduce(data, sum))).code; ++step) {
      if (step < 100 || comm.rank() != victim) continue;
      *killed = steady::now();
      signal_self(SIGKILL);
    }
    comm = co_await comm.async_recover();
    co_await comm.async_all_reduce(data, sum);
    *recovered = steady::now();
  }).expect_success(survivors);
  return std::chrono::duration<double, std::milli>(recovered->load() - killed->load()).count();
}

BOOST_AUTO_TEST_CASE(from_a_kill_to_the_next_all_reduce) {
  for (const transport link : links) {
    for (const int victim : {0, 2}) {
      std::vector<double> times(51);
      for (double& each : times) each = milliseconds_to_recover(link, victim);
      std::ranges::sort(times);
      fmt::print("{}, rank {} of 4 killed: median {:.1f} ms, least {:.1f}, most {:.1f} of {}\n", to_string(link),
                 victim, times[times.size() / 2], times.front(), times.back(), times.size());
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
