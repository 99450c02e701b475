#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>

namespace rondo::detail {

/// After a fault these calls fail too, and there is nothing left to do about it.
template <auto Release>
struct cuda_deleter {
  void operator()(auto* handle) const noexcept { Release(handle); }
};

// Releasing one may block, so they end their lives on a cleanup thread.
using imported_memory = std::unique_ptr<std::byte, cuda_deleter<cudaIpcCloseMemHandle>>;
using owned_stream = std::unique_ptr<CUstream_st, cuda_deleter<cudaStreamDestroy>>;

/// Gives `owner` what `make(&pointer, arguments...)` yields.
template <class Owner, class Make, class... Arguments>
cudaError_t acquire(Owner& owner, Make make, Arguments... arguments) {
  void* made = nullptr;
  const cudaError_t status = make(&made, arguments...);
  if (status == cudaSuccess) owner.reset(static_cast<std::byte*>(made));
  return status;
}

}  // namespace rondo::detail
