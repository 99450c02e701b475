// The public API, on real sockets and shared memory.

#include "collectives/algorithms/algorithms.hpp"
#include "test/support/collective_case.hpp"
#include "test/support/expect_error.hpp"
#include "test/support/local_job.hpp"
#include "test/support/reference.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <latch>
#include <numeric>

namespace communicator_test {
struct best_value {
  float value;
  std::int32_t rank;
};
}  // namespace communicator_test

template <>
inline constexpr bool rondo::enable_element<communicator_test::best_value> = true;
// As a program did before Rondo knew this type.
template <>
inline constexpr bool rondo::enable_element<short> = true;

BOOST_AUTO_TEST_SUITE(communicator_test)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::test;

constexpr std::array real_transports{transport::shm, transport::tcp};

static_assert(std::is_convertible_v<std::vector<float>&, buffer_view> &&
              std::is_convertible_v<std::span<float>, buffer_view>);
static_assert(!std::is_convertible_v<std::vector<float>, const_buffer_view>, "a temporary would dangle");
static_assert(!std::is_convertible_v<const std::vector<float>&, buffer_view>);
static_assert(!std::is_convertible_v<std::vector<long double>&, buffer_view>);

rank_body running(const std::vector<collective_case>& cases) {
  return [&cases](communicator& comm) -> asio::awaitable<void> {
    std::vector<future<void>> pending;
    pending.reserve(cases.size());
    for (const collective_case& each : cases) pending.push_back(start_request(comm, each.request_of(comm.rank())));
    co_await when_all(std::move(pending));
  };
}

void check(const std::vector<collective_case>& cases, int size) {
  for (const collective_case& each : cases) {
    for (int rank = 0; rank < size; ++rank) {
      const std::string fault = each.fault_of(rank) + each.difference(rank, 0);
      BOOST_REQUIRE_MESSAGE(fault.empty(), each.describe() << ": " << fault);
    }
  }
}

BOOST_AUTO_TEST_CASE(every_collective_type_and_reduction_matches_the_reference) {
  for (const transport link : real_transports) {
    for (const algorithm method : {algorithm::ring, algorithm::automatic}) {
      BOOST_TEST_INFO_SCOPE(to_string(link) << ' ' << to_string(method));
      dice random(static_cast<int>(link) + static_cast<int>(method));
      std::vector<collective_case> cases;
      for (const detail::collective kind : all_collectives) {
        for (const dtype type : numeric_dtypes) {
          for (const reduction_kind op :
               std::span(builtin_reductions).first(reduces(kind) ? builtin_reductions.size() : 1)) {
            if (applies_to(op, type, kind)) cases.emplace_back(random, kind, type, op, 3, 200);
          }
        }
      }
      options settings = test_options(link);
      settings.algorithm = method;
      on_threads(3, settings, running(cases));
      check(cases, 3);
    }
  }
}

BOOST_AUTO_TEST_CASE(buffers_of_many_chunks_match_the_reference_with_every_algorithm) {
  std::uint64_t seed = 0;
  for (const transport link : real_transports) {
    for (const algorithm method : detail::all_algorithms) {
      BOOST_TEST_INFO_SCOPE(to_string(link) << ' ' << to_string(method) << ", seed " << ++seed);
      dice random(seed);
      const int size = 1 + static_cast<int>(seed % 5);
      std::vector<collective_case> cases{{random, detail::collective::all_reduce, dtype::int64, sum, size, 200'000}};
      while (cases.size() < 3) cases.push_back(collective_case::any(random, size, 40'000));
      options settings = test_options(link);
      settings.algorithm = method;
      seed % 2 == 0 ? on_threads(size, settings, running(cases)) : on_one_context(size, settings, running(cases), 4);
      check(cases, size);
    }
  }
}

BOOST_AUTO_TEST_CASE(allocated_buffers_work_everywhere_and_outlive_the_communicator) {
  for (const int size : {2, 3}) {
    std::vector<collective_case> cases;
    std::vector<communicator*> ranks(size);
    std::latch all_known(size);
    std::latch cases_made(1);
    on_threads(size, test_options(), [&](communicator& comm) -> asio::awaitable<void> {
      ranks[comm.rank()] = &comm;
      all_known.arrive_and_wait();
      const auto allocate = [&](int rank, std::size_t bytes) {
        const auto buffer = std::make_shared<shared_buffer<std::byte>>(ranks[rank]->allocate<std::byte>(bytes));
        return std::shared_ptr<std::byte>(buffer, buffer->data());
      };
      dice random(size);
      while (comm.rank() == 0 && cases.size() < 24)
        cases.push_back(collective_case::any(random, size, 30'000, allocate));
      comm.rank() == 0 ? cases_made.count_down() : cases_made.wait();
      const rank_body body = running(cases);
      co_await body(comm);
    });
    check(cases, size);
  }
}

BOOST_AUTO_TEST_CASE(containers_of_short_logical_complex_and_8_bit_numbers_reduce) {
  on_one_context(3, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    const int rank = comm.rank();
    std::array digits{static_cast<short>(rank + 1)};
    std::array flags{rank > 0, false};
    std::array waves{std::complex<double>(rank, -2 * rank)};
    std::array weights{float8_e4m3(1.5F), float8_e4m3(200)};
    const reduction append_digit =
        reduction::of<short>([](short left, short right) { return static_cast<short>((left * 10) + right); });
    group calls;
    calls.scan(digits, append_digit).all_reduce(flags, sum).all_reduce(waves, avg).all_reduce(weights, sum);
    co_await comm.async_group(std::move(calls));
    BOOST_TEST(digits[0] == (rank == 0 ? 1 : rank == 1 ? 12 : 123));
    BOOST_TEST((flags[0] && !flags[1]));
    BOOST_TEST(waves[0] == std::complex<double>(1, -2));
    BOOST_TEST(static_cast<float>(weights[0]) == 4.5F);
    BOOST_TEST(static_cast<float>(weights[1]) == 448);
  });
}

BOOST_AUTO_TEST_CASE(a_ring_all_reduce_sends_the_least_that_it_can) {
  options settings = test_options(transport::tcp);
  settings.algorithm = algorithm::ring;
  for (const int size : {2, 3, 5}) {
    on_one_context(size, settings, [size](communicator& comm) -> asio::awaitable<void> {
      std::vector<float> data(600'000, 1);
      co_await comm.async_all_reduce(data, sum);
      const stats counted = comm.stats();
      const peer_stats& next = counted.peers[(comm.rank() + 1) % size];
      BOOST_TEST(counted.bytes_sent == 2U * (size - 1) * sizeof(float) * data.size() / size);
      BOOST_TEST(counted.bytes_received == counted.bytes_sent);
      BOOST_TEST((counted.operations == 1 && next.bytes_sent == counted.bytes_sent && next.link == transport::tcp));
    });
  }
}

BOOST_AUTO_TEST_CASE(no_rank_leaves_a_barrier_before_the_last_has_come) {
  for (const algorithm method : detail::all_algorithms) {
    options settings = test_options();
    settings.algorithm = method;
    int arrived = 0;
    on_one_context(5, settings, [&](communicator& comm) -> asio::awaitable<void> {
      for (int round = 1; round <= 5; ++round) {
        if (comm.rank() == round - 1) co_await pause_for(std::chrono::milliseconds(5));
        ++arrived;
        co_await comm.async_barrier();
        BOOST_TEST(arrived >= 5 * round);
      }
    });
  }
}

BOOST_AUTO_TEST_CASE(an_all_reduce_finishes_while_a_pool_computes) {
  asio::thread_pool pool(2);
  on_threads(2, test_options(transport::tcp), [&](communicator& comm) -> asio::awaitable<void> {
    std::vector<float> gradients(2'000'000, 1);
    future<void> synced = comm.async_all_reduce(gradients, sum);
    // The computation ends only once the all-reduce has, so the two must overlap.
    const auto compute = [&]() -> asio::awaitable<void> {
      while (!synced.ready()) std::this_thread::yield();
      co_return;
    };
    co_await asio::co_spawn(pool, compute(), asio::use_awaitable);
    co_await synced;
    require(std::ranges::count(gradients, 2.0F) == std::ssize(gradients), "wrong sum");
  });
}

BOOST_AUTO_TEST_CASE(tokens_start_when_awaited_and_options_are_optional) {
  on_one_context(2, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    std::array<int, 1> first{1};
    std::array<int, 1> second{10};
    auto later = comm.async_all_reduce(second, sum, {.tag = 2}, asio::deferred);
    if (comm.rank() == 0) {
      co_await comm.async_all_reduce(first, sum, {.tag = 1}, asio::use_awaitable);
      co_await std::move(later)(asio::use_awaitable);
    } else {
      co_await comm.async_all_reduce(first, sum, {.tag = 1});
      co_await comm.async_all_reduce(buffer_view(second.data(), 1, dtype::int32), sum, {.tag = 2});
    }
    BOOST_TEST((first[0] == 2 && second[0] == 20));

    bool called = false;
    comm.async_barrier([&](error_code code) { called = !code; });
    BOOST_TEST(!called);
    co_await comm.async_close(asio::use_awaitable);
    BOOST_TEST(called);
    BOOST_TEST((co_await failure_of(comm.async_barrier())).code == errc::closed);
  });
}

BOOST_AUTO_TEST_CASE(bad_arguments_are_named_and_cost_nothing) {
  on_one_context(2, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    std::vector<float> floats(8, 1);
    std::vector<int> ints(8);
    std::array<bool, 1> flags{};
    std::array<std::complex<float>, 1> waves{};
    const std::span<float> all(floats);
    const std::vector<std::size_t> halves(2, 4);
    group broken;
    broken.all_reduce(floats, sum).send(floats, 2);
    std::vector<std::pair<future<void>, std::string>> calls;
    if (comm.rank() == 0) {
      calls.emplace_back(comm.async_broadcast(floats, 2), "broadcast: the root is 2, but ranks go from 0 to 1");
      calls.emplace_back(comm.async_recv(floats, -1), "recv: the peer is -1");
      calls.emplace_back(comm.async_all_reduce(all.first(3), all.last(4), sum), "has 3 elements, but the output 4");
      calls.emplace_back(comm.async_all_reduce(all.first(5), all.last(5), sum), "overlap");
      calls.emplace_back(comm.async_all_reduce(floats, ints, sum), "holds float32, but the output int32");
      calls.emplace_back(comm.async_all_reduce(floats, bit_xor), "does not apply to float32");
      calls.emplace_back(comm.async_all_reduce(flags, avg), "avg does not apply to bool");
      calls.emplace_back(comm.async_all_reduce(waves, prod), "prod does not apply to complex64");
      calls.emplace_back(comm.async_scan(floats, avg), "avg does not apply to a scan");
      calls.emplace_back(comm.async_gather_v(all.first(4), all.last(4), halves, 0), "gather_v: the counts add up to 8");
      calls.emplace_back(comm.async_scatter_v({}, all.first(3), halves, 1), "scatter_v: this rank's count is 4");
      calls.emplace_back(comm.async_all_reduce(floats, reduction::of<int>(std::plus())), "the reduction is for int32");
      calls.emplace_back(comm.async_all_reduce(buffer_view(nullptr, 3, dtype::int8), sum), "is null");
      calls.emplace_back(comm.async_all_gather(all.first(3), all.last(5)), "the output needs 6, but has 5");
      calls.emplace_back(comm.async_all_gather(all.last(4), all), "this rank's block");
      calls.emplace_back(comm.async_reduce_scatter(all, all.subspan(1, 4), sum), "this rank's block");
      calls.emplace_back(comm.async_all_to_all(all.first(3), all.last(3)), "do not divide among 2 ranks");
      calls.emplace_back(comm.async_all_gather_v(all.first(1), all.last(7), halves), "add up to 8");
      calls.emplace_back(comm.async_all_to_all_v(all, halves, all, halves), "cannot run in place");
      calls.emplace_back(comm.async_group(broken), "send: the peer is 2");
    }
    for (auto& [pending, words] : calls) {
      const failure why = co_await failure_of(std::move(pending));
      BOOST_TEST((why.code == errc::invalid_argument && why.message.find(words) != std::string::npos), why.message);
    }
    co_await comm.async_all_reduce(floats, sum);
    BOOST_TEST(floats == std::vector<float>(8, 2));
  });
  BOOST_CHECK_THROW(communicator().async_barrier().get(), error);
}

BOOST_AUTO_TEST_CASE(a_group_shifts_without_deadlock_and_fuses_small_all_reduces) {
  for (const transport link : real_transports) {
    on_one_context(3, test_options(link), [](communicator& comm) -> asio::awaitable<void> {
      std::vector<int> outgoing(300'000, comm.rank());
      std::vector<int> incoming(outgoing.size());
      std::vector<std::vector<float>> small;
      std::array<int, 1> highest{comm.rank()};
      group calls;
      calls.send(outgoing, (comm.rank() + 1) % 3).recv(incoming, (comm.rank() + 2) % 3).all_reduce(highest, max);
      for (int i = 0; i < 50; ++i) calls.all_reduce(small.emplace_back(i, static_cast<float>(i)), sum);
      co_await comm.async_group(std::move(calls));

      BOOST_TEST(incoming == std::vector<int>(incoming.size(), (comm.rank() + 2) % 3));
      BOOST_TEST(highest[0] == 2);
      for (int i = 0; i < 50; ++i) BOOST_TEST(small[i] == std::vector<float>(i, 3.0F * static_cast<float>(i)));
      BOOST_TEST(comm.stats().operations == 4U);
      co_await comm.async_group(group());
    });
  }
}

BOOST_AUTO_TEST_CASE(a_fused_all_reduce_keeps_its_place_among_outstanding_collectives) {
  on_one_context(2, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    std::array<int, 1> chained{1};
    std::array<int, 1> other{1};
    group calls;
    calls.all_reduce(chained, sum).all_reduce(other, sum);
    future<void> before = comm.async_all_reduce(chained, sum);
    future<void> fused = comm.async_group(std::move(calls));
    co_await when_all(std::move(before), std::move(fused), comm.async_all_reduce(chained, sum));
    BOOST_TEST((chained[0] == 8 && other[0] == 2));
  });
}

BOOST_AUTO_TEST_CASE(a_split_orders_by_key_and_outlives_its_parent) {
  on_threads(5, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    const int rank = comm.rank();
    communicator half = co_await comm.async_split(rank == 4 ? -1 : rank % 2, -rank);
    co_await comm.async_close();
    require(half.is_open() == (rank != 4), "a negative color belongs to no job");
    if (rank == 4) co_return;
    std::array<int, 2> members{};
    co_await half.async_all_gather(std::span(&rank, 1), members);
    require(members[0] == (rank % 2) + 2 && members[1] == rank % 2 && half.rank() == 1 - (rank / 2), "wrong order");
    communicator alone = co_await half.async_split(rank, 0);
    require(alone.size() == 1, "wrong size");
    co_await when_all(half.async_close(), alone.async_close());
  });
}

BOOST_AUTO_TEST_CASE(a_type_of_the_users_is_reduced_by_a_function_of_the_users) {
  on_one_context(4, test_options(), [](communicator& comm) -> asio::awaitable<void> {
    std::vector<best_value> best(20'000);
    for (int i = 0; i < 20'000; ++i) best[i] = {i % 4 == comm.rank() ? 1.0F : 0.0F, comm.rank()};
    const reduction argmax =
        reduction::of<best_value>([](best_value a, best_value b) { return b.value > a.value ? b : a; });
    co_await comm.async_all_reduce(best, argmax);
    BOOST_TEST(
        std::ranges::all_of(best, [&](const best_value& each) { return each.rank == (&each - best.data()) % 4; }));
  });
}

BOOST_AUTO_TEST_CASE(two_communicators_used_in_opposite_orders_do_not_deadlock) {
  for (const int threads : {1, 4}) {
    const auto body = [](communicator& comm) -> asio::awaitable<void> {
      communicator twin = co_await comm.async_split(0, 0);
      std::array<std::vector<int>, 2> data{std::vector(500'000, 1), std::vector(500'000, 2)};
      const std::array<communicator*, 2> both{&comm, &twin};
      const int first = comm.rank();
      future<void> started = both.at(first)->async_all_reduce(data.at(first), sum);
      co_await both.at(1 - first)->async_all_reduce(data.at(1 - first), sum);
      co_await started;
      require(data[0].back() == 2 && data[1].back() == 4, "wrong sum");
      co_await twin.async_close();
    };
    on_one_context(2, test_options(), body, threads);
  }
}

BOOST_AUTO_TEST_SUITE_END()
