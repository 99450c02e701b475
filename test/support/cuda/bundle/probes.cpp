// Asks GPU 0 and its driver what CUDA's manual leaves open, above all what a held stream holds up.
// Each line is a question, a tab and the answer. The argument names a group of them, so that one that
// hangs or fails takes no other with it.

#include "collectives/cuda/fold.hpp"
#include "runtime/cuda/callback.hpp"
#include "runtime/cuda/context_scope.hpp"
#include "runtime/cuda/driver_function.hpp"
#include "test/support/cuda/bundle/memory.hpp"

#include <fmt/core.h>

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <future>

namespace {

using namespace rondo;
using namespace rondo::detail;
using namespace std::chrono_literals;

/// What has not happened after this long counts as held up.
constexpr auto patience = 300ms;
constexpr std::size_t buffer_size = 4096;

void ok(cudaError_t status) { check_cuda(status, "probing"); }

owned_stream make_stream(int priority = 0) {
  cudaStream_t made = nullptr;
  ok(cudaStreamCreateWithPriority(&made, cudaStreamNonBlocking, priority));
  return owned_stream(made);
}

device_memory make_device_memory(std::size_t bytes) {
  device_memory made;
  ok(acquire(made, cudaMalloc, bytes));
  return made;
}

pinned_memory make_pinned_memory(std::size_t bytes) {
  pinned_memory made;
  ok(acquire(made, cudaHostAlloc, bytes, unsigned{cudaHostAllocMapped}));
  return made;
}

void say(std::string_view question, const auto& answer) {
  fmt::print("{}\t{}\n", question, answer);
  std::fflush(stdout);
}

/// Memory to copy, and a flag in pinned memory that streams can set and wait for.
class workbench {
 public:
  workbench() { flag() = 0; }

  std::atomic_ref<std::uint32_t> flag() const {
    return std::atomic_ref(*reinterpret_cast<std::uint32_t*>(flag_.get()));
  }
  void wait_for_flag(cudaStream_t stream, std::uint32_t value) const {
    ok(wait_(stream, address(), value, CU_STREAM_WAIT_VALUE_GEQ));
  }
  void set_flag(cudaStream_t stream, std::uint32_t value) const { ok(write_(stream, address(), value, 0)); }
  void copy(cudaStream_t stream) const {
    ok(cudaMemcpyAsync(pinned_.get(), device_.get(), buffer_size, cudaMemcpyDefault, stream));
  }
  /// Each type has a kernel of its own, which its first launch loads.
  void reduce(cudaStream_t stream, dtype type) const {
    const std::array<fold_operand, 2> operands{{{device_.get(), 1}, {device_.get(), 1}}};
    ok(launch_fold(type, sum, {device_.get(), operands, 1, 2}, stream));
  }

 private:
  CUdeviceptr address() const { return reinterpret_cast<CUdeviceptr>(flag_.get()); }

  pinned_memory flag_ = make_pinned_memory(sizeof(std::uint32_t));
  pinned_memory pinned_ = make_pinned_memory(buffer_size);
  device_memory device_ = make_device_memory(buffer_size);
  driver_function<decltype(cuStreamWaitValue32)> wait_{"cuStreamWaitValue32"};
  driver_function<decltype(cuStreamWriteValue32)> write_{"cuStreamWriteValue32"};
};

std::future<void> on_a_thread(std::function<void()> action) {
  return std::async(std::launch::async, [action = std::move(action)] {
    ok(cudaSetDevice(0));
    action();
  });
}

bool is_held_up(const std::future<void>& work) { return work.wait_for(patience) == std::future_status::timeout; }

void probe_contexts() {
  const driver_function<decltype(cuDevicePrimaryCtxGetState)> state("cuDevicePrimaryCtxGetState");
  const auto after = [&](std::string_view call, cudaError_t status) {
    ok(status);
    unsigned flags = 0;
    int is_active = 0;
    ok(state(0, &flags, &is_active));
    say(fmt::format("there is a context after {}", call), is_active != 0 ? "yes" : "no");
  };
  int number = 0;
  cudaPointerAttributes attributes{};
  after("finding a function of the driver's", cudaSuccess);
  after("cudaGetDeviceCount", cudaGetDeviceCount(&number));
  after("cudaGetDevice", cudaGetDevice(&number));
  after("cudaPointerGetAttributes", cudaPointerGetAttributes(&attributes, &number));
  after("a context_scope", (context_scope(0), cudaSuccess));
  after("cudaSetDevice", cudaSetDevice(0));
  ok(cudaDeviceGetAttribute(&number, cudaDevAttrPageableMemoryAccess, 0));
  say("kernels can write pageable memory", number != 0 ? "yes" : "no");
}

void say_median_time(std::string_view question, const std::function<void()>& action) {
  std::vector<double> times(201);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    action();
    time = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  say(question, fmt::format("{:.1f} µs", times[times.size() / 2]));
}

void probe_signals(const workbench& bench) {
  const owned_stream stream = make_stream();
  const auto set_by_callback = [&](std::uint32_t value) {
    ok(add_callback(stream.get(), [&bench, value](cudaError_t) { bench.flag() = value; }));
  };
  const auto copy_then = [&](const std::function<void(std::uint32_t)>& set) {
    const std::uint32_t next = bench.flag() + 1;
    bench.copy(stream.get());
    set(next);
    while (bench.flag() != next) std::this_thread::yield();
  };
  say_median_time("a small copy, and a callback", [&] { copy_then(set_by_callback); });
  say_median_time("a small copy, and a flag that the host polls",
                  [&] { copy_then([&](std::uint32_t value) { bench.set_flag(stream.get(), value); }); });
  say_median_time("ten small copies, each with a callback", [&] {
    copy_then([&](std::uint32_t value) {
      for (int more = 0; more < 9; ++more) {
        set_by_callback(value - 1);
        bench.copy(stream.get());
      }
      set_by_callback(value);
    });
  });
  ok(cudaStreamSynchronize(stream.get()));
}

/// Runs `action` while a stream is held. If that blocks, it tries what other threads and streams can still do.
void probe_beside_hold(const workbench& bench, std::string_view name, const std::function<void(cudaStream_t)>& action) {
  const owned_stream held = make_stream();
  const owned_stream other = make_stream();
  const owned_stream late = make_stream();
  const std::uint32_t start = bench.flag();
  std::promise<void> called;
  bench.wait_for_flag(late.get(), start + 1);
  ok(add_callback(late.get(), [&](cudaError_t) { called.set_value(); }));
  bench.wait_for_flag(held.get(), start + 2);

  std::future<void> acted = on_a_thread([&] { action(held.get()); });
  std::future<void> copied;
  std::string answer = "goes on";
  if (is_held_up(acted)) {
    copied = on_a_thread([&] {
      bench.copy(other.get());
      ok(cudaStreamSynchronize(other.get()));
    });
    answer = is_held_up(copied) ? "waits, as does another thread's copy" : "waits";
    bench.flag() = start + 1;
    answer += is_held_up(called.get_future()) ? "; CALLBACKS WAIT TOO" : "; callbacks go on";
  }
  bench.flag() = start + 2;
  acted.get();
  if (copied.valid()) copied.get();
  ok(cudaDeviceSynchronize());
  say(fmt::format("beside a held stream, {}", name), answer);
}

void probe_loading() {
  const auto start = std::chrono::steady_clock::now();
  ok(load_folds());
  say("loading all reduce kernels", fmt::format("{} ms", (std::chrono::steady_clock::now() - start) / 1ms));
}

void probe_blocking_calls(const workbench& bench) {
  constexpr std::size_t bytes = 32 << 20;
  device_memory device;
  pinned_memory pinned;
  owned_stream stream;
  probe_beside_hold(bench, "cudaStreamCreate", [&](cudaStream_t) { stream = make_stream(); });
  probe_beside_hold(bench, "cudaMalloc", [&](cudaStream_t) { device = make_device_memory(bytes); });
  probe_beside_hold(bench, "cudaFree", [&](cudaStream_t) { device.reset(); });
  probe_beside_hold(bench, "cudaHostAlloc", [&](cudaStream_t) { pinned = make_pinned_memory(bytes); });
  probe_beside_hold(bench, "cudaFreeHost", [&](cudaStream_t) { pinned.reset(); });
  probe_beside_hold(bench, "a module's first launch", [&](cudaStream_t) { bench.reduce(stream.get(), dtype::int32); });
  probe_beside_hold(bench, "a kernel's first launch", [&](cudaStream_t) { bench.reduce(stream.get(), dtype::int64); });
  probe_beside_hold(bench, "its second launch", [&](cudaStream_t) { bench.reduce(stream.get(), dtype::int64); });
  probe_loading();
  device = make_device_memory(buffer_size);
  pinned = make_pinned_memory(buffer_size);
  probe_beside_hold(bench, "a loaded kernel's first launch",
                    [&](cudaStream_t) { bench.reduce(stream.get(), dtype::float32); });
  probe_beside_hold(bench, "a copy from it to pageable memory", [&](cudaStream_t held) {
    std::array<std::byte, buffer_size> pageable{};
    ok(cudaMemcpyAsync(pageable.data(), device.get(), buffer_size, cudaMemcpyDefault, held));
  });
  probe_beside_hold(bench, "a copy on it within pinned memory", [&](cudaStream_t held) {
    ok(cudaMemcpyAsync(pinned.get(), pinned.get() + 1, 1, cudaMemcpyDefault, held));
  });

  const std::uint32_t start = bench.flag();
  int accepted = 0;
  probe_beside_hold(bench, "filling its launch queue", [&](cudaStream_t held) {
    for (; accepted < 1'000'000 && bench.flag() == start; ++accepted) bench.copy(held);
  });
  say("copies that a held stream accepts", accepted);
}

/// Forks a child that exports device memory, and lives as long as this process. It comes before any CUDA call.
cudaIpcMemHandle_t export_from_a_child() {
  std::array<int, 2> ends{};
  cudaIpcMemHandle_t handle{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) != 0) raise_system("making a socket pair");
  const bool is_child = ::fork() == 0;
  ::close(ends[is_child ? 0 : 1]);
  if (is_child) {
    const device_memory memory = make_device_memory(2 << 20);
    ok(cudaIpcGetMemHandle(&handle, memory.get()));
    ::_exit(::write(ends[1], &handle, sizeof handle) < 0 || ::read(ends[1], &handle, 1) < 0);
  }
  if (::read(ends[0], &handle, sizeof handle) != sizeof handle)
    raise(errc::device_failed, "the child exported nothing");
  return handle;
}

void probe_ipc(const workbench& bench, const cudaIpcMemHandle_t& handle) {
  imported_memory mapped;
  probe_beside_hold(bench, "cudaIpcOpenMemHandle", [&](cudaStream_t) {
    ok(acquire(mapped, cudaIpcOpenMemHandle, handle, unsigned{cudaIpcMemLazyEnablePeerAccess}));
  });
  probe_beside_hold(bench, "cudaIpcCloseMemHandle", [&](cudaStream_t) { mapped.reset(); });
}

void probe_shared_queues(const workbench& bench, std::string_view kind, int priority) {
  const owned_stream held = make_stream();
  std::vector<owned_stream> others(32);
  for (owned_stream& each : others) each = make_stream(priority);
  const std::uint32_t release = bench.flag() + 1;
  bench.wait_for_flag(held.get(), release);
  bench.copy(held.get());
  for (const owned_stream& each : others) bench.copy(each.get());
  std::this_thread::sleep_for(patience);
  const auto stuck = std::ranges::count_if(others, [](const auto& each) { return cudaStreamQuery(each.get()) != 0; });
  bench.flag() = release;
  ok(cudaDeviceSynchronize());
  say(fmt::format("streams of {} priority that wait behind a held one", kind), fmt::format("{} of 32", stuck));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view group = argc == 2 ? argv[1] : "";
  if (group == "contexts") {
    probe_contexts();
  } else if (group == "signals") {
    probe_signals(workbench());
  } else if (group == "calls") {
    probe_blocking_calls(workbench());
  } else if (group == "ipc") {
    const cudaIpcMemHandle_t exported = export_from_a_child();
    probe_ipc(workbench(), exported);
  } else if (group == "queues") {
    probe_shared_queues(workbench(), "equal", 0);
    probe_shared_queues(workbench(), "higher", -1);
  } else {
    fmt::print(stderr, "Usage: probes contexts | signals | calls | ipc | queues\n");
    return 2;
  }
  return 0;
} catch (const std::exception& trouble) {
  fmt::print(stderr, "probes: {}\n", trouble.what());
  return 1;
}
