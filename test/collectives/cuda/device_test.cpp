// The public API on device memory, with all ranks in one process.

#include "collectives/algorithms/algorithms.hpp"
#include "test/collectives/cuda/device_case.hpp"
#include "test/support/expect_error.hpp"
#include "test/support/reference.hpp"

#include <numeric>
#include <thread>

BOOST_AUTO_TEST_SUITE(device_test)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::test;

constexpr std::array links{transport::shm, transport::tcp};

void run_and_check(device_cases& cases, int size, const options& settings, int host_rank = -1) {
  for (int rank = 0; rank < size; ++rank) {
    if (rank != host_rank) cases.upload(rank);
  }
  on_threads(size, settings, [&](communicator& comm) { return cases.run(comm); });
  for (int rank = 0; rank < size; ++rank) BOOST_TEST(cases.fault_of(rank, 0) == "");
}

std::vector<std::int32_t> counting(std::size_t count, int first) {
  std::vector<std::int32_t> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

BOOST_AUTO_TEST_CASE(every_collective_type_and_reduction_matches_the_reference) {
  if (skip_without_gpu()) return;
  for (const transport link : links) {
    dice random(static_cast<int>(link));
    device_cases cases;
    for (const detail::collective kind : all_collectives) {
      for (const dtype type : numeric_dtypes) {
        for (const reduction_kind op : builtin_reductions) {
          if (reduces(kind) ? !applies_to(op, type, kind) : op != sum) continue;
          cases.add([&](auto memory) { return collective_case(random, kind, type, op, 3, 200, memory); });
        }
      }
    }
    options settings = test_options(link);
    settings.algorithm = link == transport::tcp ? algorithm::ring : algorithm::automatic;
    run_and_check(cases, 3, settings);
  }
}

BOOST_AUTO_TEST_CASE(buffers_of_many_chunks_match_with_every_algorithm_also_beside_a_rank_on_the_host) {
  if (skip_without_gpu()) return;
  std::uint64_t seed = 0;
  for (const transport link : links) {
    for (const algorithm method : detail::all_algorithms) {
      BOOST_TEST_INFO_SCOPE(to_string(link) << ' ' << to_string(method) << ", seed " << ++seed);
      dice random(seed);
      const int size = 1 + static_cast<int>(seed % 4);
      device_cases cases;
      cases.add([&](auto memory) {
        return collective_case(random, detail::collective::all_reduce, dtype::int64, sum, size, 200'000, memory);
      });
      for (int more = 0; more < 2; ++more) {
        cases.add([&](auto memory) { return collective_case::any(random, size, 30'000, memory); });
      }
      options settings = test_options(link);
      settings.algorithm = method;
      run_and_check(cases, size, settings, seed % 3 == 0 ? 1 : -1);
    }
  }
}

// The first call makes the chunks grow, while the others are waiting behind it.
BOOST_AUTO_TEST_CASE(grown_chunks_serve_every_collective_also_when_a_rank_goes_back_to_the_host) {
  if (skip_without_gpu()) return;
  for (const transport link : links) {
    dice random(static_cast<int>(link));
    const int size = link == transport::shm ? 3 : 2;
    device_cases on_devices;
    device_cases mixed;
    for (const detail::collective kind : all_collectives) {
      for (device_cases* const cases : {&on_devices, &mixed})
        cases->add(
            [&](auto memory) { return collective_case(random, kind, dtype::int64, sum, size, 300'000, memory); });
    }
    for (int rank = 0; rank < size; ++rank) {
      on_devices.upload(rank);
      if (rank != 1) mixed.upload(rank);
    }
    on_threads(size, test_options(link), [&](communicator& comm) -> asio::awaitable<void> {
      co_await on_devices.run(comm);
      co_await mixed.run(comm);
    });
    for (int rank = 0; rank < size; ++rank) BOOST_TEST(on_devices.fault_of(rank, 0) + mixed.fault_of(rank, 0) == "");
  }
}

BOOST_AUTO_TEST_CASE(an_operation_follows_the_work_on_both_buffers_streams) {
  if (skip_without_gpu()) return;
  constexpr std::size_t count = 300'000;
  std::vector<rank_buffer<std::uint8_t>> inputs;
  std::vector<rank_buffer<std::uint8_t>> outputs;
  for (int rank = 0; rank < 2; ++rank) {
    inputs.emplace_back(std::vector<std::uint8_t>(count), rank);
    outputs.emplace_back(std::vector<std::uint8_t>(count), rank);
  }
  on_threads(2, test_options(), [&](communicator& comm) -> asio::awaitable<void> {
    const auto& input = inputs[comm.rank()];
    const auto& output = outputs[comm.rank()];
    const device_choice own(input.memory.device());
    for (int round = 1; round <= 6; ++round) {
      const auto& busier = round % 2 == 0 ? input : output;
      const auto dawdle = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(20)); };
      require_cuda(cudaLaunchHostFunc(busier.stream.get(), dawdle, nullptr));
      require_cuda(cudaMemsetAsync(busier.memory.data(), 99, count, busier.stream.get()));
      require_cuda(cudaMemsetAsync(input.memory.data(), round, count, input.stream.get()));
      co_await comm.async_all_reduce(input.view(), output.view(), sum);
      output.stream.synchronize();
      require(output.memory.download() == std::vector<std::uint8_t>(count, 2 * round), "a stream was overtaken");
    }
  });
}

BOOST_AUTO_TEST_CASE(messages_of_any_size_pass_between_any_memories_and_to_self) {
  if (skip_without_gpu()) return;
  for (const transport link : links) {
    on_threads(2, test_options(link), [&](communicator& comm) -> asio::awaitable<void> {
      for (const std::size_t count : {0, 1, 2048, 2049, 700'001}) {
        for (const int peer : {1 - comm.rank(), comm.rank()}) {
          // Bit 0 puts the sender's buffer on its device, and bit 1 the receiver's.
          for (const unsigned memories : {3U, 1U, 2U, 0U}) {
            const std::vector<std::int32_t> sent = counting(count, comm.rank());
            std::vector<std::int32_t> got(count);
            const rank_buffer from(sent, comm.rank());
            const rank_buffer to(got, comm.rank());
            future<void> sending = comm.async_send((memories & 1U) != 0 ? from.view() : const_buffer_view(sent), peer);
            co_await comm.async_recv((memories & 2U) != 0 ? to.view() : buffer_view(got), peer);
            if ((memories & 2U) != 0) got = to.memory.download();
            co_await sending;
            require(got == counting(count, peer), "a message of " + std::to_string(count) + " elements is wrong");
          }
        }
      }
    });
  }
}

BOOST_AUTO_TEST_CASE(a_group_fuses_small_all_reduces_on_the_device) {
  if (skip_without_gpu()) return;
  on_threads(3, test_options(), [&](communicator& comm) -> asio::awaitable<void> {
    std::deque<rank_buffer<std::int32_t>> parts;
    group calls;
    for (const std::size_t count : {0, 3, 1000, 1, 4099}) {
      calls.all_reduce(parts.emplace_back(counting(count, comm.rank()), comm.rank()).view(), max);
    }
    // The first rank has this one on the host, and the others on their devices.
    std::vector<std::int32_t> mixed = counting(77, comm.rank());
    const rank_buffer mirror(mixed, comm.rank());
    calls.all_reduce(comm.rank() == 0 ? buffer_view(mixed) : mirror.view(), max);
    const rank_buffer sent(counting(50'000, comm.rank()), comm.rank());
    const rank_buffer got(counting(50'000, -1), comm.rank());
    calls.send(sent.view(), (comm.rank() + 1) % 3).recv(got.view(), (comm.rank() + 2) % 3);
    co_await comm.async_group(std::move(calls));

    require(comm.stats().operations == 3, "the all-reduces were not fused");
    require((comm.rank() == 0 ? mixed : mirror.memory.download()) == counting(77, 2), "the mixed part is wrong");
    for (const auto& part : parts)
      require(part.memory.download() == counting(part.memory.size(), 2), "a part is wrong");
    require(got.memory.download() == counting(50'000, (comm.rank() + 2) % 3), "the message is wrong");
  });
}

BOOST_AUTO_TEST_CASE(a_reproducible_sum_has_the_hosts_bits) {
  if (skip_without_gpu()) return;
  options settings = test_options();
  settings.reproducible = true;
  on_threads(4, settings, [&](communicator& comm) -> asio::awaitable<void> {
    dice random(comm.rank());
    std::vector<float> values(100'003);
    for (float& value : values) value = static_cast<float>(random.below(1'000'000)) / 7919;
    const rank_buffer mirror(values, comm.rank());
    co_await comm.async_all_reduce(values, sum);
    co_await comm.async_all_reduce(mirror.view(), sum);
    require(mirror.memory.download() == values, "the bits differ");
  });
}

BOOST_AUTO_TEST_CASE(a_call_that_cannot_run_on_the_device_fails_alone) {
  if (skip_without_gpu()) return;
  const std::vector<rank_buffer<float>> buffers = numbered_buffers(2, 16);
  on_one_context(1, test_options(), [&](communicator& comm) -> asio::awaitable<void> {
    const auto expect_refusal = [](future<void> call, const std::string& words) {
      expect_error([&] { call.get(); }, errc::invalid_argument, {words});
    };
    const rank_buffer<float>& own = buffers[0];
    std::vector<float> host(16);
    expect_refusal(comm.async_all_reduce(buffer_view(host, cuda::stream(own.stream.get())), sum),
                   "not memory that CUDA");
    expect_refusal(comm.async_all_reduce(host, own.view(), sum), "the output is device memory, but the input is not");
    expect_refusal(comm.async_all_reduce(own.view(), reduction::of<float>(std::plus())), "user-defined");

    cudaGraph_t graph = nullptr;
    require_cuda(cudaStreamBeginCapture(own.stream.get(), cudaStreamCaptureModeRelaxed));
    expect_refusal(comm.async_all_reduce(own.view(), sum), "being captured");
    require_cuda(cudaStreamEndCapture(own.stream.get(), &graph));
    require_cuda(cudaGraphDestroy(graph));

    co_await comm.async_all_reduce(own.view(), sum);
    if (buffers[1].memory.device() != 0) {
      expect_refusal(comm.async_all_reduce(buffers[1].view(), sum), "serves device 0");
      const device_choice other(1);
      expect_refusal(comm.async_all_reduce(buffer_view(own.memory.span(), cuda::stream(nullptr)), sum),
                     "default stream");
      const gpu_memory pinned = allocate_pinned(sizeof(float));
      co_await comm.async_all_reduce(buffer_view(pinned.get(), 1, dtype::float32, cuda::stream(own.stream.get())), sum);
      expect_refusal(comm.async_all_reduce(own.view(), buffers[1].view(), sum), "on devices 0 and 1");
    }
    BOOST_TEST(comm.is_open());
  });
}

BOOST_AUTO_TEST_SUITE_END()
