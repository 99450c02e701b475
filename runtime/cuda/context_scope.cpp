#include "runtime/cuda/context_scope.hpp"

#include "runtime/cuda/driver_function.hpp"

#include <atomic>

namespace rondo::detail {
namespace {

struct context_functions {
  static const context_functions& get() {
    static const context_functions found;
    return found;
  }

  driver_function<decltype(cuCtxGetDevice)> current_device{"cuCtxGetDevice"};
  driver_function<decltype(cuCtxPushCurrent)> push{"cuCtxPushCurrent"};
  driver_function<decltype(cuCtxPopCurrent)> pop{"cuCtxPopCurrent"};
  driver_function<decltype(cuDevicePrimaryCtxRetain)> retain{"cuDevicePrimaryCtxRetain"};
  driver_function<decltype(cuDevicePrimaryCtxRelease)> release{"cuDevicePrimaryCtxRelease"};
  driver_function<decltype(cuStreamGetCtx)> of_stream{"cuStreamGetCtx"};
};

}  // namespace

context_scope::context_scope(int device) {
  if (device < 0) return;
  const context_functions& contexts = context_functions::get();
  if (CUdevice current = 0; contexts.current_device(&current) == cudaSuccess && current == device) return;
  CUcontext primary = nullptr;
  check_cuda(contexts.retain(&primary, device), "setting the device up");
  const cudaError_t status = contexts.push(primary);
  if (status != cudaSuccess) contexts.release(device);
  check_cuda(status, "choosing the device");
  has_pushed_ = true;
  // The first reference is kept, or else each scope might make a context and destroy it again.
  static std::atomic<std::uint64_t> kept = 0;
  if (const std::uint64_t bit = std::uint64_t{1} << (device % 64); (kept.fetch_or(bit) & bit) != 0) retained_ = device;
}

context_scope::context_scope(cudaStream_t stream) {
  if (is_default_stream(stream)) return;
  const context_functions& contexts = context_functions::get();
  CUcontext owner = nullptr;
  const cudaError_t status = contexts.of_stream(stream, &owner);
  if (status == cudaErrorInvalidResourceHandle) raise(errc::invalid_argument, "the stream is not a valid one");
  check_cuda(status, "looking at the stream");
  check_cuda(contexts.push(owner), "choosing the stream's device");
  has_pushed_ = true;
}

context_scope::~context_scope() {
  CUcontext popped = nullptr;
  if (has_pushed_) context_functions::get().pop(&popped);
  if (retained_) context_functions::get().release(*retained_);
}

}  // namespace rondo::detail
