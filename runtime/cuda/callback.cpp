#include "runtime/cuda/callback.hpp"

#include "runtime/cuda/check.hpp"
#include "runtime/errors/raise.hpp"

namespace rondo::detail {

// Not `cudaLaunchHostFunc`, whose function is never called after a fault.
cudaError_t add_callback(cudaStream_t stream, std::function<void(cudaError_t)> reached) {
  using function = decltype(reached);
  const auto call = [](cudaStream_t, cudaError_t status, void* target) {
    (*std::unique_ptr<function>(static_cast<function*>(target)))(status);
  };
  auto* const target = new function(std::move(reached));
  const cudaError_t status = cudaStreamAddCallback(stream, call, target, 0);
  if (status != cudaSuccess) delete target;
  return status;
}

void check_user_stream(cudaStream_t stream) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  const cudaError_t status = cudaStreamIsCapturing(stream, &capture);
  if (status == cudaErrorStreamCaptureImplicit || (status == cudaSuccess && capture != cudaStreamCaptureStatusNone)) {
    raise(errc::invalid_argument,
          "the stream is being captured, and Rondo's operations cannot be part of a CUDA graph");
  }
  check_cuda(status, "looking at the stream");
}

}  // namespace rondo::detail
