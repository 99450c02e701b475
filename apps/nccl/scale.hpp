#pragma once

// This is C++17, for nvcc.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime_api.h>
#include <nccl.h>

#include <cstdint>
#include <cstring>

namespace rondo::nccl {

/// `output[i] = input[i] * factor`, where the two may be one buffer.
struct scaling {
  ncclDataType_t type;
  const void* input;
  void* output;
  std::size_t count;
  /// Where the factor will be when the work runs, or null if `factor` begins with its bytes.
  const void* late_factor;
  std::uint64_t factor;
};

void scale_on_host(const scaling& job);

/// Puts `job` on `stream`, for the current device.
cudaError_t launch_scale(const scaling& job, cudaStream_t stream);

template <class T>
__host__ __device__ T times(T left, T right) {
  return static_cast<T>(left * right);
}
__host__ __device__ inline __half times(__half left, __half right) {
  return __float2half_rn(__half2float(left) * __half2float(right));
}
__host__ __device__ inline __nv_bfloat16 times(__nv_bfloat16 left, __nv_bfloat16 right) {
  return __float2bfloat16_rn(__bfloat162float(left) * __bfloat162float(right));
}
__host__ __device__ inline __nv_fp8_e4m3 times(__nv_fp8_e4m3 left, __nv_fp8_e4m3 right) {
  return __nv_fp8_e4m3(static_cast<float>(left) * static_cast<float>(right));
}
__host__ __device__ inline __nv_fp8_e5m2 times(__nv_fp8_e5m2 left, __nv_fp8_e5m2 right) {
  return __nv_fp8_e5m2(static_cast<float>(left) * static_cast<float>(right));
}

template <class T>
__host__ __device__ T factor_of(const scaling& job) {
  T factor;
  memcpy(static_cast<void*>(&factor), job.late_factor != nullptr ? job.late_factor : &job.factor, sizeof(T));
  return factor;
}

/// Calls `function` with an element of `type`. Signed integers count as unsigned: the bits are the same, and wrap.
template <class Function>
void with_element(ncclDataType_t type, Function function) {
  switch (type) {
    case ncclInt8:
    case ncclUint8: return function(std::uint8_t{});
    case ncclInt32:
    case ncclUint32: return function(std::uint32_t{});
    case ncclInt64:
    case ncclUint64: return function(std::uint64_t{});
    case ncclFloat16: return function(__half{});
    case ncclBfloat16: return function(__nv_bfloat16{});
    case ncclFloat32: return function(float{});
    case ncclFloat64: return function(double{});
    case ncclFloat8e4m3: return function(__nv_fp8_e4m3{});
    case ncclFloat8e5m2: return function(__nv_fp8_e5m2{});
    default: return;  // No operation of another type gets this far.
  }
}

}  // namespace rondo::nccl
