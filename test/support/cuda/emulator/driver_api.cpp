// The driver's functions, which programs get through the runtime. A device's only context is its primary one.

#include "test/support/cuda/emulator/streams.hpp"

#include <fmt/core.h>

#include <cuda.h>

namespace rondo::test::emulator {
namespace {

CUresult serve_driver(std::string_view function, const std::function<void(call&)>& body) {
  return static_cast<CUresult>(serve(function, body));
}

CUcontext context_of(int device) { return reinterpret_cast<CUcontext>(&the_machine().devices.at(device)); }

CUresult get_context_device(CUdevice* device) {
  return serve_driver("cuCtxGetDevice", [&](call& c) {
    require(this_thread().has_context || !this_thread().pushed.empty(), cudaErrorDeviceUninitialized);
    *device = c.device;
  });
}

CUresult push_context(CUcontext context) {
  return serve_driver("cuCtxPushCurrent", [&](call& c) {
    this_thread().pushed.push_back(c.device);
    this_thread().device = static_cast<int>(reinterpret_cast<device_state*>(context) - c.m.devices.data());
  });
}

CUresult pop_context(CUcontext* context) {
  return serve_driver("cuCtxPopCurrent", [&](call& c) {
    if (this_thread().pushed.empty()) c.violate("no context was pushed");
    *context = context_of(c.device);
    this_thread().device = this_thread().pushed.back();
    this_thread().pushed.pop_back();
  });
}

CUresult retain_context(CUcontext* context, CUdevice device) {
  return serve_driver("cuDevicePrimaryCtxRetain", [&](call& c) {
    c.require_device(device);
    c.m.counted.contexts.set(device);
    *context = context_of(device);
  });
}

CUresult release_context(CUdevice device) {
  return serve_driver("cuDevicePrimaryCtxRelease", [&](call& c) { c.require_device(device); });
}

CUresult get_stream_context(CUstream stream, CUcontext* context) {
  return serve_driver("cuStreamGetCtx", [&](call& c) { *context = context_of(find_stream(c, stream)->device); });
}

}  // namespace
}  // namespace rondo::test::emulator

using namespace rondo::test::emulator;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned /*version*/,
                                             unsigned long long /*flags*/, cudaDriverEntryPointQueryResult* /*found*/) {
  return serve(__func__, [&](call& c) {
    const auto entry = [](auto* each) { return reinterpret_cast<void*>(each); };
    const std::map<std::string_view, void*> functions{{"cuCtxGetDevice", entry(get_context_device)},
                                                      {"cuCtxPushCurrent", entry(push_context)},
                                                      {"cuCtxPopCurrent", entry(pop_context)},
                                                      {"cuDevicePrimaryCtxRetain", entry(retain_context)},
                                                      {"cuDevicePrimaryCtxRelease", entry(release_context)},
                                                      {"cuStreamGetCtx", entry(get_stream_context)}};
    if (!functions.contains(name)) c.violate(fmt::format("{} is not emulated", name));
    *function = functions.at(name);
  });
}
