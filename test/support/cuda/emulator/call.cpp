#include "test/support/cuda/emulator/call.hpp"

#include "test/support/cuda/emulator/streams.hpp"

#include <fmt/core.h>

#include <unistd.h>

namespace rondo::test::emulator {
namespace {

constexpr std::string_view callback_rule = "a callback may make no CUDA call";

bool is_about_contexts(std::string_view function) {
  return function.starts_with("cuCtx") || function.starts_with("cuDevice") || function == "cuStreamGetCtx" ||
         function == "cudaGetDevice" || function == "cudaGetDriverEntryPointByVersion";
}

bool suits_a_reactor(std::string_view function) {
  return function == "cudaStreamAddCallback" || function == "cudaStreamIsCapturing" ||
         function == "cudaPointerGetAttributes" || is_about_contexts(function);
}

// CUDA does not say which calls need none, so this errs towards making one.
bool makes_a_context(std::string_view function) {
  return !is_about_contexts(function) && !function.ends_with("GetVersion") && function != "cudaGetDeviceCount" &&
         function != "cudaDeviceGetAttribute" && function != "cudaSetDevice";
}

void require_no_fork() {
  int first = 0;
  if (the_machine().first_caller.compare_exchange_strong(first, ::getpid()) || first == ::getpid()) return;
  fmt::print(stderr, "emulated CUDA: this process was forked after the first CUDA call, so it can make none\n");
  throw refusal{cudaErrorInitializationError};
}

void admit(const call& c) {
  if (this_thread().runs_callbacks) c.violate(callback_rule);
  if (this_thread().is_reactor && !suits_a_reactor(c.function)) c.violate("it may block, and this thread is a reactor");
  const std::string name(c.function);
  if (const auto injected = c.m.injected.extract({name, ++c.m.calls[name]})) throw refusal{injected.mapped()};
  require(c.m.chosen.devices > 0 || name.ends_with("GetVersion"), cudaErrorInsufficientDriver);
  if (!makes_a_context(name)) return;
  c.m.counted.contexts.set(c.device);
  if (this_thread().pushed.empty()) this_thread().has_context = true;
}

}  // namespace

void call::violate(std::string_view rule) const {
  report_violation(fmt::format("{}: {}", function, rule));
  throw refusal{cudaErrorNotPermitted};
}

void call::require_device(int number) const {
  require(number >= 0 && number < m.chosen.devices, cudaErrorInvalidDevice);
}

void call::require_no_fault(int number) const {
  require(m.devices[number].fault == cudaSuccess, m.devices[number].fault);
}

void call::require_no_capture() const {
  const cudaStreamCaptureMode mode = this_thread().capture_mode;
  if (mode == cudaStreamCaptureModeRelaxed) return;
  for (const auto& stream : streams_of(every_device)) {
    std::optional<capture>& other = stream->capturing;
    if (!other || other->mode == cudaStreamCaptureModeRelaxed) continue;
    const bool both_global = mode == cudaStreamCaptureModeGlobal && other->mode == cudaStreamCaptureModeGlobal;
    if (both_global || other->thread == std::this_thread::get_id()) {
      other->invalidated = true;
      throw refusal{cudaErrorStreamCaptureUnsupported};
    }
  }
}

cudaError_t serve(std::string_view function, const std::function<void(call&)>& body) {
  try {
    require_no_fork();
    call c{function};
    admit(c);
    body(c);
    return cudaSuccess;
  } catch (const refusal& refused) {
    if (refused.status != cudaErrorNotReady) this_thread().last_error = refused.status;
    return refused.status;
  }
}

void forbid_in_callback(std::string_view function) {
  if (!this_thread().runs_callbacks) return;
  const machine_lock lock(the_machine().mutex);
  report_violation(fmt::format("{}: {}", function, callback_rule));
}

}  // namespace rondo::test::emulator
