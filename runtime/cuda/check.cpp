#include "runtime/cuda/check.hpp"

#include "runtime/errors/raise.hpp"

namespace rondo::detail {

failure cuda_failure(cudaError_t status, std::string_view what) {
  return make_failure(errc::device_failed, "{}: {} ({})", what, cudaGetErrorString(status), cudaGetErrorName(status));
}

void check_cuda(cudaError_t status, std::string_view what) {
  if (status != cudaSuccess) throw error(cuda_failure(status, what));
}

int count_devices() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice || status == cudaErrorStubLibrary) return 0;
  if (int driver = 0; status == cudaErrorInsufficientDriver && cudaDriverGetVersion(&driver) == 0 && driver == 0)
    return 0;
  check_cuda(status, "counting the GPUs");
  return count;
}

}  // namespace rondo::detail
