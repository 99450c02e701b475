#include "test/support/cuda/emulation.hpp"
#include "test/support/cuda/emulator/streams.hpp"
#include "test/support/cuda/gpu.hpp"

#include <algorithm>

namespace rondo::test {

bool is_emulated() noexcept { return true; }

gpu_census count_gpus() { return {emulator::call{}.m.chosen.devices, "the emulated runtime was told to have none"}; }

namespace emulation {

// A temporary `call` holds the lock to the end of its statement.
using namespace emulator;

counters count() { return call{}.m.counted; }

std::size_t calls_of(std::string_view function) { return call{}.m.calls[std::string(function)]; }

bool has_started() { return the_machine().first_caller != 0; }

void reset() {
  call c{"emulation::reset"};
  await_device(c, every_device);
  for (device_state& device : c.m.devices) {
    device.stopping = false;
    device.loaded_kernels.clear();
    device.fault = cudaSuccess;
  }
  c.m.chosen = settings::from_environment();
  c.m.calls.clear();
  c.m.injected.clear();
  const counters live = c.m.counted;
  c.m.counted = {.device_bytes = live.device_bytes,
                 .peak_device_bytes = live.device_bytes,
                 .pinned_bytes = live.pinned_bytes,
                 .peak_pinned_bytes = live.pinned_bytes,
                 .streams = live.streams,
                 .events = live.events,
                 .open_ipc_handles = live.open_ipc_handles};
  this_thread() = {.is_reactor = this_thread().is_reactor};
}

void set_device_count(int count) { call{}.m.chosen.devices = std::clamp(count, 0, max_devices); }
void set_peer_access(bool possible) { call{}.m.chosen.peer_access = possible; }
void set_ipc(bool possible) { call{}.m.chosen.ipc = possible; }
void set_pageable_access(bool possible) { call{}.m.chosen.pageable_access = possible; }
void set_frees_wait(bool wait) { call{}.m.chosen.frees_wait = wait; }
void set_callback_limit(std::chrono::milliseconds limit) { call{}.m.chosen.callback_limit = limit; }

void fail_call(std::string_view function, cudaError_t status, std::size_t nth) {
  const call c{};
  const std::string name(function);
  c.m.injected[{name, c.m.calls[name] + nth}] = status;
}

void fault_device(int device, cudaError_t status) {
  call c{};
  fault(c.lock, device, status);
}

void fault_stream(cudaStream_t stream, cudaError_t status) {
  const call c{"emulation::fault_stream"};
  const stream_pointer found = find_stream(c, stream);
  submit(found, {.afterwards = [device = found->device, status](machine_lock& lock) { fault(lock, device, status); }});
}

struct stream_hold::state {
  stream_pointer stream;
  bool released = false;
};

stream_hold::stream_hold(cudaStream_t stream) {
  const call c{"emulation::stream_hold"};
  state_ = std::make_shared<state>(state{find_stream(c, stream)});
  const device_state& device = c.m.devices[state_->stream->device];
  submit(state_->stream, {.afterwards = [hold = state_, &device](machine_lock& lock) {
           hold->stream->changed.wait(lock, [&] { return hold->released || device.fault != cudaSuccess; });
         }});
}

void stream_hold::release() {
  const call c{};
  state_->released = true;
  state_->stream->changed.notify_all();
}

reactor_mark::reactor_mark(bool is_reactor) : was_reactor_(std::exchange(this_thread().is_reactor, is_reactor)) {}
reactor_mark::~reactor_mark() { this_thread().is_reactor = was_reactor_; }

violation_log::violation_log() { call{}.m.violations.emplace(); }
violation_log::~violation_log() { call{}.m.violations.reset(); }
std::vector<std::string> violation_log::take() { return std::exchange(*call{}.m.violations, {}); }

}  // namespace emulation
}  // namespace rondo::test
