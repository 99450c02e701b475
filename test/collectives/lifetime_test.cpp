// Whatever is destroyed or cancelled in mid-flight, nothing is touched afterwards. The sanitizers give these their
// edge.

#include "test/support/expect_error.hpp"
#include "test/support/local_job.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/strand.hpp>
#include <boost/test/unit_test.hpp>

#include <sys/wait.h>

#include <latch>
#include <thread>

BOOST_AUTO_TEST_SUITE(lifetime_test)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::test;
using namespace std::chrono_literals;

constexpr std::array links{transport::shm, transport::tcp};

// Rank 1 stops a large all-reduce with `interrupt` once some of it has moved, and frees its buffer.
template <class Interrupt>
void interrupt_rank_1(errc expected, const std::string& words, Interrupt interrupt) {
  for (const transport link : links) {
    on_one_context(3, test_options(link), [&](communicator& comm) -> asio::awaitable<void> {
      auto data = std::make_unique<std::vector<float>>(8'000'000);
      future<void> pending = comm.async_all_reduce(*data, sum);
      if (comm.rank() == 1) {
        while (comm.stats().bytes_received == 0) co_await pause_for(0ms);
        BOOST_REQUIRE(!pending.ready());
        interrupt(comm, pending);
        data.reset();
        if (!pending.valid()) co_return;
      }
      const failure why = co_await failure_of(std::move(pending));
      BOOST_TEST((why.code == expected && why.message.find(words) != std::string::npos), why.message);
      BOOST_TEST((why.culprits.size() == 1 && why.culprits.at(0).rank == 1 && why.operation.has_value()));
    });
  }
}

BOOST_AUTO_TEST_CASE(dropping_a_future_in_mid_flight_aborts) {
  interrupt_rank_1(errc::aborted, "dropped the unfinished future of all_reduce #0",
                   [](communicator&, future<void>& pending) { pending = {}; });
}

BOOST_AUTO_TEST_CASE(destroying_a_communicator_in_mid_flight_aborts) {
  interrupt_rank_1(errc::aborted, "destroyed its communicator", [](communicator& comm, future<void>&) { comm = {}; });
}

BOOST_AUTO_TEST_CASE(any_thread_may_abort) {
  interrupt_rank_1(errc::aborted, "aborted: out of coffee", [](communicator& comm, future<void>&) {
    std::thread([&] { comm.abort("out of coffee"); }).join();
    BOOST_TEST(comm.failure().value().code == errc::aborted);
  });
}

BOOST_AUTO_TEST_CASE(terminal_cancellation_fails_every_rank) {
  asio::cancellation_signal signal;
  int cancelled = 0;
  interrupt_rank_1(errc::cancelled, "cancelled barrier #1", [&](communicator& comm, future<void>&) {
    comm.async_barrier(asio::bind_cancellation_slot(
        signal.slot(), [&](error_code code) { cancelled += code == errc::cancelled ? 1 : 0; }));
    signal.emit(asio::cancellation_type::terminal);
  });
  BOOST_TEST(cancelled == 2);
}

BOOST_AUTO_TEST_CASE(dropping_an_unmatched_receive_or_a_wait_for_failure_is_harmless) {
  on_one_context(2, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    std::array<int, 1> data{comm.rank()};
    static_cast<void>(comm.async_recv(data, 1 - comm.rank()));
    static_cast<void>(comm.async_wait_failure());
    future<void> ended = comm.async_wait_failure();
    co_await comm.async_barrier();
    future<void> moved = comm.rank() == 1 ? comm.async_send(data, 0) : comm.async_recv(data, 1);
    co_await moved;
    BOOST_TEST((data[0] == 1 && !ended.ready()));
    co_await comm.async_close();
    co_await ended;
  });
}

BOOST_AUTO_TEST_CASE(a_link_that_nothing_needs_any_more_may_fail_to_open) {
  for (int turns = 0; turns < 20; ++turns) {
    on_one_context(2, test_options(), [turns](communicator& comm) -> asio::awaitable<void> {
      if (comm.rank() == 0) static_cast<void>(comm.async_recv(buffer_view(), 1));
      for (int turn = 0; turn < turns; ++turn) co_await pause_for(0ms);
      if (comm.rank() == turns % 2) co_await pause_for(30ms);
      co_await comm.async_close();
    });
  }
}

BOOST_AUTO_TEST_CASE(dropping_a_group_that_has_taken_a_message_is_not_harmless) {
  on_one_context(1, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    group both;
    both.recv(buffer_view(), 0, 1).recv(buffer_view(), 0, 2);
    static_cast<void>(comm.async_group(both));
    co_await comm.async_send(buffer_view(), 0, {.tag = 1});
    static_cast<void>(comm.async_group(both));
    BOOST_TEST(comm.failure().value().code == errc::aborted);
  });
}

BOOST_AUTO_TEST_CASE(a_split_that_one_rank_gives_up_ends_on_all) {
  for (int turns = 0; turns < 12; ++turns) {
    options settings = test_options();
    settings.timeout = 24h;  // So a wait for the deadline is a hang.
    int ended = 0;
    on_one_context(2, settings, [&](communicator& comm) -> asio::awaitable<void> {
      co_await comm.async_barrier();
      if (comm.rank() == 1) co_await pause_for(1ms);
      future<void> split = comm.async_split(0, 0).then([](communicator) {});
      for (int turn = 0; turn < turns; ++turn) co_await pause_for(0ms);
      if (comm.rank() == 0) {
        split = {};
        comm.abort();
      } else {
        co_await failure_of(std::move(split));
        co_await failure_of(comm.async_wait_failure());
      }
      // Rank 0's listener stays bound meanwhile, but takes no calls.
      ++ended;
      while (ended < 2) co_await pause_for(1ms);
    });
    BOOST_TEST(ended == 2);
  }
}

BOOST_AUTO_TEST_CASE(the_context_may_go_while_the_thread_that_aborted_is_still_leaving) {
  for (int round = 0; round < 50; ++round) {
    options settings = test_options();
    settings.abort_flag.emplace();
    std::jthread aborter;
    asio::io_context io;
    future<std::vector<communicator>> joining = async_join_local(io.get_executor(), 1, settings);
    while (!joining.ready()) io.run_one();
    const std::vector<communicator> ranks = joining.get();
    aborter = std::jthread([&] { settings.abort_flag->set(); });
    io.run();
    BOOST_TEST(!ranks[0].is_open());
  }
}

BOOST_AUTO_TEST_CASE(a_reduction_may_own_a_future_of_its_communicator) {
  on_one_context(1, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    std::array<int, 1> data{3};
    auto owned = std::make_shared<future<void>>(comm.async_wait_failure());
    const std::weak_ptr<future<void>> watched = owned;
    reduction op = reduction::of<int>([owned = std::move(owned)](int left, int) { return left; });
    co_await comm.async_all_reduce(data, std::move(op));
    BOOST_TEST(watched.expired());
  });
}

BOOST_AUTO_TEST_CASE(the_abort_flag_ends_a_communicator_and_an_idle_one_notices) {
  options settings = test_options();
  settings.abort_flag.emplace();
  on_threads(2, settings, [&](communicator& comm) -> asio::awaitable<void> {
    if (comm.rank() == 1) comm.async_send(buffer_view(), 0).detach();
    if (comm.rank() == 0) {
      co_await comm.async_recv(buffer_view(), 1);  // Both have joined.
      settings.abort_flag->set();
    }
    const failure why = co_await failure_of(comm.async_wait_failure());
    require(why.code == errc::aborted, why.message);
  });
}

BOOST_AUTO_TEST_CASE(a_reduction_that_throws_fails_the_communicator) {
  on_one_context(2, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    std::array<int, 1> data{};
    const reduction broken = reduction::of<int>([](int, int) -> int { throw std::range_error("no such sum"); });
    const failure why = co_await failure_of(comm.async_all_reduce(data, broken));
    BOOST_TEST(why.message.ends_with("failed: no such sum"), why.message);
  });
}

BOOST_AUTO_TEST_CASE(the_context_may_be_destroyed_at_any_moment) {
  int interrupted_all_reduces = 0;
  for (const transport link : links) {
    for (int handlers = 0; handlers < 700; handlers += 1 + (handlers / 25)) {
      auto io = std::make_unique<asio::io_context>();
      const unique_id id = unique_id::create(test_options());
      const auto held = std::make_shared<int>();
      std::vector<float> data(2'000'000);
      communicator survivor;
      future<void> pending;

      // Rank 0 lives outside the context, and rank 1 in a coroutine that the context owns.
      future<void> joined =
          async_join(asio::make_strand(*io), id.options_for(0, 2, test_options(link))).then([&](communicator comm) {
            survivor = std::move(comm);
            pending = survivor.async_all_reduce(data, sum);
            survivor.async_recv(buffer_view(), 1, [held](error_code) {});
          });
      const auto other = [&]() -> asio::awaitable<void> {
        communicator comm = co_await async_join(io->get_executor(), id.options_for(1, 2, test_options(link)));
        std::vector<float> own(data.size());
        co_await comm.async_all_reduce(own, sum);
        co_await comm.async_close();
      };
      asio::co_spawn(*io, other(), asio::detached);
      for (int i = 0; i < handlers && io->run_one() > 0; ++i) {
      }
      interrupted_all_reduces += pending.valid() && !pending.ready() ? 1 : 0;
      io.reset();
      BOOST_TEST(held.use_count() == 1);
      BOOST_TEST((joined.ready() && pending.ready() == pending.valid()));
      if (survivor.size() > 0) BOOST_CHECK_THROW(survivor.async_barrier().get(), error);
    }
  }
  BOOST_TEST(interrupted_all_reduces > 0);
}

BOOST_AUTO_TEST_CASE(other_threads_may_start_operations_and_wait_for_them) {
  asio::io_context io;
  future<std::vector<communicator>> joining = async_join_local(io.get_executor(), 2, test_options());
  const std::array runners{std::jthread([&] { io.run(); }), std::jthread([&] { io.run(); })};
  std::vector<communicator> ranks = joining.get();
  std::array<int, 2> totals{};
  const auto work = [&](int rank) {
    for (int i = 0; i < 500; ++i) {
      std::array<int, 1> data{i};
      ranks[rank].async_all_reduce(data, sum).get();
      totals.at(rank) += data[0];
    }
    ranks[rank].async_close().get();
  };
  std::thread other(work, 1);
  work(0);
  other.join();
  BOOST_TEST((totals == std::array{499 * 500, 499 * 500}));
}

BOOST_AUTO_TEST_CASE(queries_do_not_wait_for_the_engine) {
  context loop;
  std::vector<communicator> ranks = async_join_local(loop.get_executor(), 2, test_options()).get();
  std::promise<void> is_inside;
  std::latch may_leave(1);
  const reduction stuck = reduction::of<int>([&](int left, int right) {
    is_inside.set_value();
    may_leave.wait();
    return left + right;
  });
  std::array<int, 1> first{1};
  std::array<int, 1> second{2};
  const std::jthread rank_0([&] { ranks[0].async_reduce(first, stuck, 0).get(); });
  const std::jthread rank_1([&] { ranks[1].async_reduce(second, stuck, 0).get(); });
  is_inside.get_future().wait();
  BOOST_TEST((ranks[0].is_open() && !ranks[0].failure() && !ranks[0].recovery() && ranks[0].applicants() == 0));
  BOOST_TEST(ranks[0].stats().operations == 0U);
  BOOST_TEST(!ranks[0].address_of(1).empty());
  may_leave.count_down();
}

BOOST_AUTO_TEST_CASE(a_forked_child_is_refused_and_leaves_the_job_unharmed) {
  context loop;
  std::vector<communicator> ranks = async_join_local(loop.get_executor(), 2, test_options()).get();
  const pid_t child = ::fork();
  if (child == 0) {
    const auto is_refused = [](auto start) {
      try {
        start().detach();
      } catch (const error& refusal) {
        return refusal.code() == errc::invalid_state;
      }
      return false;
    };
    communicator& comm = ranks[0];
    const bool all_were =
        is_refused([&] { return comm.async_barrier(); }) && is_refused([&] { return comm.async_split(0, 0); }) &&
        is_refused([&] { return comm.async_recover(); }) && is_refused([&] { return comm.async_admit(); }) &&
        is_refused([&] { return comm.async_wait_failure(); });
    ranks.clear();
    std::_Exit(all_were ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  BOOST_TEST(status == 0);
  BOOST_CHECK_NO_THROW(when_all(ranks[0].async_barrier(), ranks[1].async_barrier()).get());
}

BOOST_AUTO_TEST_CASE(the_split_of_a_closed_communicator_says_why_it_failed) {
  context loop;
  communicator comm = std::move(async_join_local(loop.get_executor(), 1, test_options()).get()[0]);
  comm.async_close().get();
  std::promise<std::optional<failure>> outcome;
  comm.async_split(0, 0, [&](error_code, const communicator& part) { outcome.set_value(part.failure()); });
  const failure why = outcome.get_future().get().value();
  BOOST_TEST(why.code == errc::closed);
  BOOST_TEST(why.message.find("closed") != std::string::npos);
}

BOOST_AUTO_TEST_SUITE_END()
