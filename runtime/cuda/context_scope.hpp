#pragma once

#include <cuda_runtime_api.h>

#include <optional>

namespace rondo::detail {

inline bool is_default_stream(cudaStream_t stream) noexcept {
  return stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
}

/// Has the calling thread's CUDA calls go to one device for a while.
///
/// On a thread that has never chosen a device, nearly any call makes a context on GPU 0, which takes half a gigabyte
/// there. So would switching back with `cudaSetDevice`. This goes through the driver, and makes none.
class context_scope {
 public:
  /// A negative number leaves things as they are.
  explicit context_scope(int device);
  /// The stream's device. A default stream leaves things as they are.
  explicit context_scope(cudaStream_t stream);
  context_scope(const context_scope&) = delete;
  context_scope& operator=(const context_scope&) = delete;
  ~context_scope();

 private:
  bool has_pushed_ = false;
  /// The device whose primary context this holds on to.
  std::optional<int> retained_;
};

}  // namespace rondo::detail
