#pragma once

#include "runtime/cuda/check.hpp"
#include "runtime/errors/raise.hpp"

#include <cuda.h>

namespace rondo::detail {

/// A function of the driver's, found through the runtime, so that programs still load where there is no driver.
template <class Function>
class driver_function {
 public:
  explicit driver_function(const char* name) {
    void* found = nullptr;
#if CUDART_VERSION >= 12050
    check_cuda(cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableLegacyStream), "loading the driver");
#else
    check_cuda(cudaGetDriverEntryPoint(name, &found, cudaEnableLegacyStream), "loading the driver");
#endif
    if (found == nullptr) raise(errc::device_failed, "the CUDA driver has no {}", name);
    function_ = reinterpret_cast<Function*>(found);
  }

  /// The driver and the runtime number their errors alike.
  cudaError_t operator()(auto... arguments) const noexcept { return static_cast<cudaError_t>(function_(arguments...)); }

 private:
  Function* function_;
};

}  // namespace rondo::detail
