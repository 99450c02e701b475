#include "test/apps/nccl/device/on_devices.hpp"
#include "test/apps/nccl/value_cases.hpp"
#include "test/support/cuda/emulation.hpp"

#include <array>
#include <future>
#include <thread>

using namespace rondo::test;

BOOST_FIXTURE_TEST_SUITE(nccl_faults_emulated_test, emulation::fresh_runtime)

BOOST_AUTO_TEST_CASE(a_fault_on_the_stream_is_a_cuda_error) {
  const on_devices where(2);
  nccl_job job(2, where);
  const std::array data{placed<int>(where, 0, {1}), placed<int>(where, 1, {2})};
  emulation::fault_stream(where.stream(1));
  const ncclResult_t result = try_grouped(2, [&](int rank) {
    return ncclAllReduce(data.at(rank).data(), data.at(rank).data(), 1, ncclInt, ncclSum, job[rank],
                         where.stream(rank));
  });
  BOOST_TEST(fails(result, ncclUnhandledCudaError, "illegal"));
}

BOOST_AUTO_TEST_CASE(abort_ends_the_wait_for_a_busy_stream) {
  const on_devices where(1);
  nccl_job job(1, where);
  const placed<int> input(where, 0, {1});
  const placed<int> output(where, 0, {0});
  emulation::stream_hold busy(where.stream(0));
  const std::size_t callbacks = emulation::calls_of("cudaStreamAddCallback");
  auto waiting = std::async(std::launch::async, [&, comm = job[0]] {
    return ncclAllReduce(input.data(), output.data(), 1, ncclInt, ncclSum, comm, where.stream(0));
  });
  while (emulation::calls_of("cudaStreamAddCallback") == callbacks) std::this_thread::yield();
  ok(ncclCommAbort(std::exchange(job[0], nullptr)));
  BOOST_TEST(fails(waiting.get(), ncclRemoteError, "aborted"));
  busy.release();
  require_cuda(cudaStreamSynchronize(where.stream(0)));
  BOOST_TEST(output.read().front() == 0);
}

BOOST_AUTO_TEST_CASE(a_call_that_an_abort_overtakes_reports_the_abort) {
  const on_devices where(1);
  nccl_job job(1, where);
  // A call on pinned memory waits for its stream before it starts.
  const gpu_memory pinned = allocate_pinned(sizeof(int));
  emulation::stream_hold busy(where.stream(0));
  const std::size_t waits = emulation::calls_of("cudaStreamSynchronize");
  auto waiting = std::async(std::launch::async, [&, comm = job[0]] {
    return ncclAllReduce(pinned.get(), pinned.get(), 1, ncclInt, ncclSum, comm, where.stream(0));
  });
  while (emulation::calls_of("cudaStreamSynchronize") == waits) std::this_thread::yield();
  ok(ncclCommAbort(std::exchange(job[0], nullptr)));
  busy.release();
  BOOST_TEST(fails(waiting.get(), ncclRemoteError, "aborted"));
}

BOOST_AUTO_TEST_CASE(a_failed_allocation_fails_its_call_alone) {
  const on_devices where(2);
  nccl_job job(2, where);
  const placed<int> input(where, 0, {1, 2});
  int factor = 2;
  ncclRedOp_t op = ncclSum;
  ok(ncclRedOpCreatePreMulSum(&op, &factor, ncclInt, ncclScalarHostImmediate, job[0]));
  emulation::fail_call("cudaMallocAsync", cudaErrorMemoryAllocation);
  BOOST_TEST(fails(ncclReduceScatter(input.data(), input.data(), 1, ncclInt, op, job[0], where.stream(0)),
                   ncclUnhandledCudaError, "cudaMallocAsync failed"));
  BOOST_TEST(sum_over(job.comms) == 3);
}

BOOST_AUTO_TEST_CASE(a_thread_that_has_chosen_no_device_makes_no_context_on_another) {
  const device_choice second(1);
  const gpu_stream stream(1);
  const device_buffer<int> data(std::vector{7}, 1);
  nccl_job job(1);
  const int device = 1;
  ok(ncclCommInitAll(&job[0], 1, &device));
  emulation::reset();
  std::async(std::launch::async, [&] {
    void* handle = nullptr;
    ok(ncclCommRegister(job[0], data.data(), sizeof(int), &handle));
    for (cudaStream_t each : {stream.get(), cudaStream_t{}})
      ok(ncclAllReduce(data.data(), data.data(), 1, ncclInt, ncclSum, job[0], each));
  }).get();
  BOOST_TEST(emulation::count().contexts == 0b10U);
}

BOOST_AUTO_TEST_CASE(pageable_memory_follows_the_stream_where_kernels_can_write_it) {
  emulation::set_pageable_access(true);
  const on_devices where(1);
  nccl_job job(1, where);
  int input = 0;
  int output = 0;
  const auto write_late = [](void* target) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    *static_cast<int*>(target) = 42;
  };
  require_cuda(cudaLaunchHostFunc(where.stream(0), write_late, &input));
  ok(ncclAllGather(&input, &output, 1, ncclInt, job[0], where.stream(0)));
  BOOST_TEST(output == 42);
}

BOOST_AUTO_TEST_CASE(a_broken_driver_is_an_error_and_not_the_lack_of_a_gpu) {
  void* memory = nullptr;
  for (const cudaError_t status : {cudaErrorInitializationError, cudaErrorInsufficientDriver, cudaErrorUnknown}) {
    emulation::fail_call("cudaGetDeviceCount", status);
    BOOST_TEST(fails(ncclMemAlloc(&memory, 8), ncclUnhandledCudaError, cudaGetErrorName(status)));
  }
  BOOST_TEST(memory == nullptr);
}

BOOST_AUTO_TEST_CASE(nothing_of_cudas_is_left_after_the_last_destroy) {
  const emulation::counters before = emulation::count();
  check_premultiplied_sums(on_devices(value_case_ranks), ncclScalarDevice);
  const emulation::counters after = emulation::count();
  BOOST_TEST(after.peak_pinned_bytes > before.pinned_bytes);
  BOOST_TEST(after.pinned_bytes == before.pinned_bytes);
  BOOST_TEST(after.device_bytes == before.device_bytes);
  BOOST_TEST(after.streams == before.streams);
}

BOOST_AUTO_TEST_SUITE_END()
