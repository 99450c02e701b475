#pragma once

// The state of the emulated runtime. One mutex guards it all; copies, kernels and callbacks run outside it.

#include "test/support/cuda/emulation.hpp"

#include <boost/container/static_vector.hpp>

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <set>
#include <thread>
#include <utility>

namespace rondo::test::emulator {

using machine_lock = std::unique_lock<std::mutex>;

inline constexpr int max_devices = 16;
inline constexpr std::size_t device_capacity = std::size_t{8} << 30;

struct allocation;
struct stream_state;

/// The point at which `stream` has finished `count` pieces of work.
struct milestone {
  std::shared_ptr<stream_state> stream;
  std::uint64_t count;
};

struct work {
  /// A copy or a kernel. It runs without the lock, and not after a fault.
  std::function<void()> on_device;
  /// It runs with the lock, whatever has happened.
  std::function<void(machine_lock&)> afterwards;
  std::vector<std::shared_ptr<allocation>> uses;
  std::vector<milestone> awaits;
};

struct capture {
  cudaStreamCaptureMode mode;
  std::thread::id thread;
  bool invalidated = false;
};

enum class stream_kind { legacy, blocking, non_blocking };

struct stream_state {
  int device;
  stream_kind kind;
  std::minstd_rand delays;
  std::deque<work> queue;
  std::uint64_t submitted = 0;
  std::uint64_t finished = 0;
  bool has_thread = false;
  std::optional<capture> capturing;
  std::condition_variable changed;
};

/// One `cudaEventRecord`.
struct recording {
  milestone point;
  std::chrono::steady_clock::time_point time;
};

struct event_state {
  int device;
  unsigned flags;
  std::shared_ptr<recording> latest;
};

struct device_state {
  /// No work starts once this is set. `fault` follows when none is running, as nothing moves after a real fault.
  bool stopping = false;
  cudaError_t fault = cudaSuccess;
  int running = 0;
  std::size_t allocated = 0;
  std::set<int> peers;
  std::set<const void*> loaded_kernels;
  std::shared_ptr<stream_state> legacy_stream;
};

struct settings {
  int devices = 4;
  unsigned seed = 1;
  bool peer_access = true;
  bool ipc = true;
  bool frees_wait = true;
  bool pageable_access = false;
  /// Generous, since a busy machine can keep any thread waiting.
  std::chrono::milliseconds callback_limit{10'000};

  static settings from_environment();
};

struct machine {
  /// The process that made the first call. It is read without the lock, which a fork may have left held.
  std::atomic<int> first_caller = 0;
  std::mutex mutex;
  settings chosen = settings::from_environment();
  std::array<device_state, max_devices> devices;
  std::condition_variable device_idle;

  /// Handles are never used twice, so a stale one is always caught.
  std::uintptr_t last_handle = 0x1000;
  std::map<cudaStream_t, std::shared_ptr<stream_state>> streams;
  /// With the default streams, and destroyed ones that still have work.
  std::vector<std::weak_ptr<stream_state>> all_streams;
  std::map<cudaEvent_t, event_state> events;
  /// By the start of their address ranges. Those stay reserved, so that a use after free is always caught.
  std::map<const std::byte*, std::shared_ptr<allocation>> allocations;

  emulation::counters counted{};
  std::size_t in_flight = 0;
  std::map<std::string, std::size_t, std::less<>> calls;
  /// By function, and by the number of the call.
  std::map<std::pair<std::string, std::size_t>, cudaError_t> injected;
  std::optional<std::vector<std::string>> violations;

  template <class Handle>
  Handle new_handle() {
    return reinterpret_cast<Handle>(last_handle += 16);  // NOLINT(performance-no-int-to-ptr)
  }
};

/// It is never destroyed, so that its threads and static destructors may use it to the end.
machine& the_machine();

struct thread_state {
  int device = 0;
  /// Whether the runtime has made that device's context current.
  bool has_context = false;
  /// The device before each context that is pushed.
  boost::container::static_vector<int, 8> pushed;
  cudaError_t last_error = cudaSuccess;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
  bool is_reactor = false;
  bool runs_callbacks = false;
};

thread_state& this_thread();

/// Ends the process, unless a test is collecting violations. It needs the lock.
void report_violation(const std::string& what);

}  // namespace rondo::test::emulator
