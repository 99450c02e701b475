#pragma once

// Controls of the emulated CUDA runtime, for the files named *_emulated_test.cpp. None counts as a CUDA call.
//
// As with CUDA, a process that was forked after the first call can make none, and `cudaFree` and `cudaFreeHost` wait
// for all of a device's streams. EMULATED_CUDA_SEED chooses the delays, and EMULATED_CUDA_DEVICES the device count.

#include <cuda_runtime_api.h>

#include <bitset>
#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace rondo::test::emulation {

struct counters {
  std::size_t device_bytes;
  std::size_t peak_device_bytes;
  /// Allocated or registered.
  std::size_t pinned_bytes;
  std::size_t peak_pinned_bytes;
  std::size_t streams;
  std::size_t events;
  std::size_t open_ipc_handles;
  std::size_t host_to_device_bytes;
  std::size_t device_to_host_bytes;
  /// Within one device, or between two.
  std::size_t device_to_device_bytes;
  /// The part of those that went between two devices, or to or from another process's memory.
  std::size_t peer_bytes;
  std::size_t kernel_launches;
  /// Launches that had to load their kernel first, which on a GPU may block.
  std::size_t lazy_loads;
  /// Copies and kernels that were submitted and had not finished.
  std::size_t peak_in_flight;
  /// The devices on which a call has needed a context.
  std::bitset<16> contexts;
};

counters count();

/// How often `function`, such as "cudaMalloc", was called. Kernels go by "cudaLaunchKernelEx".
std::size_t calls_of(std::string_view function);

/// Whether this process has made a CUDA call, so that its children can make none.
bool has_started();

/// Waits for every stream. Then it forgets faults, injected errors, totals and peaks, and restores the settings.
void reset();

/// A test fixture.
struct fresh_runtime {
  fresh_runtime() { reset(); }
  fresh_runtime(const fresh_runtime&) = delete;
  ~fresh_runtime() { reset(); }
};

/// The default is 4. With 0 there is no driver.
void set_device_count(int count);
void set_peer_access(bool possible);
void set_ipc(bool possible);
/// Only changes what the devices say of themselves.
void set_pageable_access(bool possible);
/// CUDA leaves it open whether freeing memory waits for the device. The default is that it does.
void set_frees_wait(bool wait);
/// A callback that takes longer is a violation.
void set_callback_limit(std::chrono::milliseconds limit);

/// Makes the `nth` call of `function` from now, on any thread, do nothing and return `status`.
void fail_call(std::string_view function, cudaError_t status, std::size_t nth = 1);

/// Faults the device for good: its work is skipped, callbacks get `status`, host functions never run, and calls fail.
/// Calls that free something still do, so that a test can count what is left.
void fault_device(int device, cudaError_t status = cudaErrorIllegalAddress);
/// The same, once `stream` has done the work that it now has.
void fault_stream(cudaStream_t stream, cudaError_t status = cudaErrorIllegalAddress);

/// Keeps a stream busy, as a long kernel would, until it is released or its device faults.
class stream_hold {
 public:
  explicit stream_hold(cudaStream_t stream);
  stream_hold(const stream_hold&) = delete;
  ~stream_hold() { release(); }

  void release();

 private:
  struct state;
  std::shared_ptr<state> state_;
};

/// While it lives, the calling thread may only add callbacks, and ask about captures, pointers, errors and its device.
class reactor_mark {
 public:
  /// With `false` it lifts an outer mark, for the test's own calls.
  explicit reactor_mark(bool is_reactor = true);
  reactor_mark(const reactor_mark&) = delete;
  ~reactor_mark();

 private:
  bool was_reactor_;
};

/// A broken rule ends the process. While this lives it is noted instead, and the call fails.
class violation_log {
 public:
  violation_log();
  violation_log(const violation_log&) = delete;
  ~violation_log();

  /// Those since the last time.
  std::vector<std::string> take();
};

}  // namespace rondo::test::emulation
