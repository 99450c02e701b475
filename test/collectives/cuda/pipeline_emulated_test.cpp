// What only an emulated device can show: the paths taken, the resources held, and faults at every step.

#include "net/link/link.hpp"
#include "test/collectives/cuda/device_case.hpp"
#include "test/support/cuda/emulation.hpp"
#include "test/support/expect_error.hpp"
#include "test/support/skip.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/io_context.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

BOOST_FIXTURE_TEST_SUITE(pipeline_emulated_test, rondo::test::emulation::fresh_runtime)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::test;
using namespace std::chrono_literals;

constexpr std::size_t mebibyte = std::size_t{1} << 20U;

// All-reduces of `bytes` on ranks whose reactors may make no CUDA call.
void reduce_on(int size, const options& settings, std::size_t bytes, int rounds = 1) {
  const std::vector<rank_buffer<float>> buffers = numbered_buffers(size, bytes / sizeof(float));
  on_threads(size, settings, [&](communicator& comm) -> asio::awaitable<void> {
    const emulation::reactor_mark reactor;
    for (int round = 0; round < rounds; ++round) co_await comm.async_all_reduce(buffers[comm.rank()].view(), max);
    co_await comm.async_close();
  });
  for (const auto& each : buffers) {
    BOOST_TEST((each.memory.download() == std::vector(bytes / sizeof(float), static_cast<float>(size))));
  }
}

void expect_nothing_left() {
  const emulation::counters now = emulation::count();
  BOOST_TEST(now.device_bytes + now.pinned_bytes + now.open_ipc_handles == 0U);
}

// Unlike a barrier, this cannot fail because a rank that has passed it does.
asio::awaitable<void> meet(std::atomic<int>& arrived, int size) {
  for (++arrived; arrived < size;) co_await pause_for(1ms);
}

bool mentions(const failure& why, std::string_view words) { return why.message.find(words) != std::string::npos; }

BOOST_AUTO_TEST_CASE(staging_overlaps_its_chunks_in_memory_that_does_not_grow_with_the_buffer) {
  options settings = test_options(transport::tcp);
  settings.algorithm = algorithm::ring;
  for (const std::size_t bytes : {4 * mebibyte, 16 * mebibyte}) {
    emulation::reset();
    reduce_on(2, settings, bytes);
    const emulation::counters seen = emulation::count();
    BOOST_TEST(seen.peak_pinned_bytes == 8 * mebibyte);
    BOOST_TEST(seen.kernel_launches >= bytes / detail::max_message_size);
    BOOST_TEST(seen.peer_bytes == 0U);
    // One job on each of two ranks' two streams would make four.
    BOOST_TEST(seen.peak_in_flight > 4U);
    expect_nothing_left();
  }
}

BOOST_AUTO_TEST_CASE(ranks_of_one_process_use_peer_access_where_there_is_any) {
  for (const bool possible : {true, false}) {
    emulation::reset();
    emulation::set_peer_access(possible);
    reduce_on(2, test_options(), 2 * mebibyte, 12);
    BOOST_TEST((emulation::count().peer_bytes > 0) == possible);
    expect_nothing_left();
  }
}

BOOST_AUTO_TEST_CASE(kernels_are_loaded_before_their_first_launch) {
  reduce_on(2, test_options(), mebibyte);
  BOOST_TEST(emulation::count().kernel_launches > 0U);
  BOOST_TEST(emulation::count().lazy_loads == 0U);
}

BOOST_AUTO_TEST_CASE(chunks_grow_once_every_rank_has_used_its_device) {
  constexpr std::size_t bytes = 8 * mebibyte;
  for (const transport link : {transport::shm, transport::tcp}) {
    emulation::reset();
    reduce_on(2, test_options(link), bytes);
    const std::size_t first_call = emulation::count().kernel_launches;
    BOOST_TEST(first_call >= bytes / detail::max_message_size);
    emulation::reset();
    reduce_on(2, test_options(link), bytes, 2);
    BOOST_TEST(emulation::count().kernel_launches - first_call <= 8U);
    expect_nothing_left();
  }
}

BOOST_AUTO_TEST_CASE(host_memory_gets_its_own_chunks_back_after_one_call) {
  const std::vector<rank_buffer<float>> buffers = numbered_buffers(2, 1);
  std::vector<std::string> changes;
  std::mutex mutex;
  options settings = test_options();
  settings.log_level = log_level::debug;
  settings.log_sink = [&](log_level, std::string_view text) {
    const std::lock_guard lock(mutex);
    if (const std::size_t at = text.find("chunks now"); at != std::string_view::npos)
      changes.emplace_back(text.substr(at));
  };
  on_threads(2, settings, [&](communicator& comm) -> asio::awaitable<void> {
    std::vector<float> small(100);
    std::vector<float> large(mebibyte, 1);
    co_await comm.async_all_reduce(buffers[comm.rank()].view(), sum);
    co_await comm.async_all_reduce(small, sum);
    co_await comm.async_all_reduce(buffers[comm.rank()].view(), sum);
    co_await comm.async_all_reduce(large, sum);
    require(large == std::vector<float>(mebibyte, 2), "the sum is wrong");
  });
  const std::string to_device = "chunks now suit device memory";
  const std::string to_host = "chunks now suit host memory";
  BOOST_TEST((changes == std::vector{to_device, to_device, to_host, to_host}));
}

BOOST_AUTO_TEST_CASE(a_reactor_that_has_chosen_no_device_makes_no_context_on_another) {
  const rank_buffer<float> data({1}, 1);
  emulation::reset();
  std::thread([&] {
    on_one_context(1, test_options(), [&](communicator& comm) -> asio::awaitable<void> {
      co_await comm.async_all_reduce(data.view(), sum);
      co_await cuda::async_wait(comm.get_executor(), data.stream.get());
    });
  }).join();
  BOOST_TEST(emulation::count().contexts == 0b10U);
}

BOOST_AUTO_TEST_CASE(a_communicator_that_ends_frees_nothing_and_the_next_takes_its_memory) {
  const std::vector<rank_buffer<float>> buffers = numbered_buffers(2, 100'000);
  constexpr int children = 20;
  const std::size_t allocations = emulation::calls_of("cudaHostAlloc");
  std::atomic<int> arrived = 0;
  on_threads(2, test_options(transport::tcp), [&](communicator& comm) -> asio::awaitable<void> {
    for (int round = 0; round < children; ++round) {
      communicator child = co_await comm.async_split(0, 0);
      co_await child.async_all_reduce(buffers[comm.rank()].view(), max);
      co_await child.async_close();
    }
    require(emulation::calls_of("cudaFree") + emulation::calls_of("cudaFreeHost") == 0, "memory was freed");
    co_await meet(arrived, 2);
  });
  // Without the pool there would be four for each child.
  BOOST_TEST(emulation::calls_of("cudaHostAlloc") - allocations < 2U * children);
}

BOOST_AUTO_TEST_CASE(ranks_share_one_device) {
  emulation::set_device_count(1);
  reduce_on(4, test_options(), mebibyte, 6);
  expect_nothing_left();
}

BOOST_AUTO_TEST_CASE(an_error_in_any_call_is_survived_or_told_to_all) {
  for (const char* const function :
       {"cudaStreamAddCallback", "cudaStreamIsCapturing", "cudaPointerGetAttributes", "cudaMemcpyAsync",
        "cudaHostAlloc", "cudaMalloc", "cudaLaunchKernelEx", "cudaStreamCreateWithPriority", "cudaFuncGetAttributes",
        "cuStreamGetCtx", "cudaDeviceEnablePeerAccess"}) {
    for (const std::size_t nth : {1, 2, 5}) {
      BOOST_TEST_INFO_SCOPE("call " << nth << " of " << function);
      emulation::reset();
      {
        const std::vector<rank_buffer<float>> buffers = numbered_buffers(2, mebibyte / 2);
        emulation::fail_call(function, cudaErrorMemoryAllocation, nth);
        std::array<failure, 2> ends;
        on_threads(2, test_options(), [&](communicator& comm) -> asio::awaitable<void> {
          const emulation::reactor_mark reactor;
          failure& end = ends.at(comm.rank());
          for (int round = 0; round < 3 && !end.code; ++round) {
            end = co_await failure_of(comm.async_all_reduce(buffers[comm.rank()].view(), max));
          }
          if (!end.code) end = co_await failure_of(comm.async_barrier());
        });
        emulation::reset();
        const bool has_fallback =
            function == std::string_view("cudaMalloc") || function == std::string_view("cudaDeviceEnablePeerAccess");
        if (nth == 1 && !has_fallback) BOOST_TEST(ends[0].code);
        for (int rank = 0; rank < 2; ++rank) {
          const failure& end = ends.at(rank);
          BOOST_TEST(end.code == ends[0].code);
          if (end.code) {
            BOOST_TEST((end.code == errc::device_failed && mentions(end, "cudaErrorMemoryAllocation")), end.message);
          } else {
            BOOST_TEST((buffers[rank].memory.download() == std::vector<float>(mebibyte / 2, 2)));
          }
        }
      }
      expect_nothing_left();
    }
  }
}

BOOST_AUTO_TEST_CASE(a_fault_on_a_stream_or_in_mid_flight_is_named_on_every_rank) {
  for (const bool in_mid_flight : {false, true}) {
    emulation::reset();
    const std::vector<rank_buffer<float>> buffers = numbered_buffers(3, mebibyte);
    std::atomic<int> arrived = 0;
    on_threads(3, test_options(), [&](communicator& comm) -> asio::awaitable<void> {
      const rank_buffer<float>& own = buffers[comm.rank()];
      co_await comm.async_all_reduce(own.view(), max);
      co_await meet(arrived, 3);
      if (comm.rank() == 1 && !in_mid_flight) emulation::fault_stream(own.stream.get());
      future<void> doomed = comm.async_all_reduce(own.view(), max);
      if (comm.rank() == 1 && in_mid_flight) emulation::fault_device(1);
      const failure why = co_await failure_of(std::move(doomed));
      require(why.code == errc::device_failed && mentions(why, "cudaErrorIllegalAddress"), why.message);
      // A peer that was copying to that device may report the fault too.
      require(why.culprits.size() == 1, why.message);
    });
  }
}

BOOST_AUTO_TEST_CASE(a_busy_stream_holds_up_only_its_own_operations) {
  const std::vector<rank_buffer<float>> buffers = numbered_buffers(2, 100);
  on_threads(2, test_options(), [&](communicator& comm) -> asio::awaitable<void> {
    const rank_buffer<float>& own = buffers[comm.rank()];
    std::vector<float> host(100, 7);
    if (comm.rank() == 0) {
      emulation::stream_hold busy(own.stream.get());
      future<void> first = comm.async_send(own.view(), 1);
      future<void> second = comm.async_send(host, 1);
      co_await comm.async_send(host, 1, {.tag = 1});
      co_await comm.async_barrier();
      require(!first.ready() && !second.ready(), "a send overtook its stream, or one with its tag");
      busy.release();
      co_await when_all(std::move(first), std::move(second));
    } else {
      co_await comm.async_recv(host, 0, {.tag = 1});
      co_await comm.async_barrier();
      for (const float expected : {1.0F, 7.0F}) {
        co_await comm.async_recv(host, 0);
        require(host == std::vector(100, expected), "the messages changed places");
      }
    }
  });
}

// Freeing the child's memory has to wait for the busy stream.
BOOST_AUTO_TEST_CASE(a_busy_stream_and_a_closed_communicator_hold_up_no_other) {
  const std::vector<rank_buffer<float>> buffers = numbered_buffers(2, 100'000);
  on_threads(2, test_options(), [&](communicator& comm) -> asio::awaitable<void> {
    const rank_buffer<float>& own = buffers[comm.rank()];
    communicator child = co_await comm.async_split(0, 0);
    co_await child.async_all_reduce(own.view(), max);
    const gpu_stream unrelated(own.memory.device());
    const emulation::stream_hold busy(unrelated.get());
    co_await child.async_close();
    co_await comm.async_all_reduce(own.view(), sum);
    require(own.memory.download() == std::vector<float>(100'000, 4), "the sum is wrong");
  });
}

BOOST_AUTO_TEST_CASE(a_deadline_names_the_stream_that_never_got_there) {
  const std::vector<rank_buffer<float>> buffers = numbered_buffers(2, 100);
  const emulation::stream_hold busy(buffers[1].stream.get());
  on_threads(2, test_options(), [&](communicator& comm) -> asio::awaitable<void> {
    const auto deadline = std::chrono::steady_clock::now() + (comm.rank() == 1 ? 300ms : 60'000ms);
    const failure why = co_await failure_of(comm.async_all_reduce(buffers[comm.rank()].view(), sum, {deadline}));
    require(why.code == errc::timed_out && mentions(why, "CUDA stream") && why.culprits.at(0).rank == 1, why.message);
  });
}

BOOST_AUTO_TEST_CASE(cancelling_a_receive_that_waits_for_its_stream_is_harmless) {
  const std::vector<rank_buffer<float>> buffers = numbered_buffers(1, 100);
  const emulation::stream_hold busy(buffers[0].stream.get());
  on_one_context(1, test_options(), [&](communicator& comm) -> asio::awaitable<void> {
    asio::cancellation_signal stop;
    error_code result;
    comm.async_recv(buffers[0].view(), 0,
                    asio::bind_cancellation_slot(stop.slot(), [&](error_code code) { result = code; }));
    stop.emit(asio::cancellation_type::terminal);
    while (!result) co_await pause_for(1ms);
    BOOST_TEST(result == make_error_code(errc::cancelled));
    BOOST_TEST(comm.is_open());
  });
}

// Freeing memory that a stream still uses is a violation.
BOOST_AUTO_TEST_CASE(buffers_may_be_freed_the_moment_that_an_abort_or_its_news_has_come) {
  emulation::set_frees_wait(false);
  for (int pause = 0; pause < 12; ++pause) {
    std::atomic<int> arrived = 0;
    on_threads(2, test_options(), [&](communicator& comm) -> asio::awaitable<void> {
      auto data = std::make_unique<rank_buffer<float>>(std::vector<float>(mebibyte), comm.rank());
      co_await meet(arrived, 2);
      if (comm.rank() == 0) {
        future<void> dropped = comm.async_all_reduce(data->view(), sum);
        co_await pause_for(1ms * pause);
        if (pause % 2 == 0 || dropped.ready()) comm.abort();
      } else {
        while (comm.is_open()) co_await failure_of(comm.async_all_reduce(data->view(), sum));
      }
      data.reset();
      comm.abort();
    });
  }
  expect_nothing_left();
}

BOOST_AUTO_TEST_CASE(a_stream_may_get_there_after_the_context_is_gone) {
  const std::vector<rank_buffer<float>> buffers = numbered_buffers(1, 100);
  emulation::stream_hold busy(buffers[0].stream.get());
  std::vector<communicator> ranks;
  future<void> pending;
  {
    asio::io_context io;
    future<std::vector<communicator>> joined = async_join_local(io.get_executor(), 1, test_options());
    while (!joined.ready()) io.run_one();
    ranks = joined.get();
    pending = ranks[0].async_all_reduce(buffers[0].view(), sum);
    io.poll();
  }
  busy.release();
  buffers[0].stream.synchronize();
  expect_error([&] { pending.get(); }, errc::broken_promise);
}

BOOST_AUTO_TEST_CASE(a_forked_child_may_destroy_the_context_with_work_in_flight) {
  if (is_sanitized) return skip("a sanitizer does not survive a fork beside other threads");
  const std::vector<rank_buffer<float>> buffers = numbered_buffers(2, mebibyte);
  auto io = std::make_unique<asio::io_context>();
  future<std::vector<communicator>> joined = async_join_local(io->get_executor(), 2, test_options());
  while (!joined.ready()) io->run_one();
  std::vector<communicator> ranks = joined.get();
  for (communicator& comm : ranks) comm.async_all_reduce(buffers[comm.rank()].view(), sum).detach();
  while (ranks[0].stats().bytes_sent == 0) io->run_one();

  const pid_t child = ::fork();
  if (child == 0) {
    std::signal(SIGALRM, SIG_DFL);
    ::alarm(60);
    io.reset();
    ::_exit(0);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  BOOST_TEST(status == 0);
}

BOOST_AUTO_TEST_CASE(without_a_driver_the_error_says_so) {
  emulation::set_device_count(0);
  on_one_context(1, test_options(), [&](communicator& comm) -> asio::awaitable<void> {
    std::vector<float> data(4);
    const failure why = co_await failure_of(comm.async_all_reduce(buffer_view(data, cuda::stream(nullptr)), sum));
    BOOST_TEST((why.code == errc::device_failed && mentions(why, "Driver")), why.message);
  });
}

BOOST_AUTO_TEST_SUITE_END()
