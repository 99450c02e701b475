#include "apps/nccl/device.hpp"

#include "apps/nccl/status.hpp"
#include "runtime/cuda/check.hpp"

#include <atomic>
#include <cstdlib>

namespace rondo::nccl {

void check(cudaError_t status, std::string_view function) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // So that no later launch is blamed for it.
  throw error(errc::device_failed, fmt::format("{} failed: {}", function, cudaGetErrorString(status)));
}

int device_count() {
  // Remembered for a forked child, which CUDA would answer with an error.
  static std::atomic<bool> has_none = false;
  const int count = has_none ? 0 : detail::count_devices();
  has_none = count == 0;
  return count;
}

int current_device() {
  int device = no_device;
  if (device_count() > 0) check(cudaGetDevice(&device), "cudaGetDevice");
  return device;
}

bool reaches_pageable_memory(int device) {
  int reaches = 0;
  if (device != no_device)
    check(cudaDeviceGetAttribute(&reaches, cudaDevAttrPageableMemoryAccess, device), "cudaDeviceGetAttribute");
  return reaches != 0;
}

memory memory_at(const void* pointer, int device) {
  if (pointer == nullptr || device == no_device) return memory::pageable;
  const context_scope scope(device);
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, pointer), "cudaPointerGetAttributes");
  switch (attributes.type) {
    case cudaMemoryTypeUnregistered: return memory::pageable;
    case cudaMemoryTypeHost: return memory::pinned;
    default: return memory::device;
  }
}

void* allocate(std::size_t bytes) {
  void* pointer = nullptr;
  if (bytes == 0) return pointer;
  if (device_count() > 0) {
    check(cudaMalloc(&pointer, bytes), "cudaMalloc");
  } else if (::posix_memalign(&pointer, NCCL_WIN_REQUIRED_ALIGNMENT, bytes) != 0) {
    throw error(errc::limit_reached, fmt::format("there is no room for {} bytes", bytes));
  }
  return pointer;
}

void deallocate(void* pointer) {
  if (device_count() == 0) return std::free(pointer);
  check(cudaFree(pointer), "cudaFree");
}

std::shared_ptr<void> allocate_for_stream(std::size_t bytes, cudaStream_t stream) {
  const auto release = [stream, device = current_device()](void* pointer) {
    try {
      const context_scope scope(device);
      cudaFreeAsync(pointer, stream);
    } catch (const error&) {
      return;  // The device has faulted, which the operation has reported.
    }
  };
  void* pointer = nullptr;
  check(cudaMallocAsync(&pointer, bytes, stream), "cudaMallocAsync");
  return {pointer, release};
}

}  // namespace rondo::nccl
