#pragma once

#include "runtime/cuda/context_scope.hpp"

#include <cstddef>
#include <memory>
#include <string_view>

namespace rondo::nccl {

using detail::context_scope;

/// The device of a communicator on a machine that has none.
inline constexpr int no_device = -1;

/// Throws `device_failed`, unless `status` is a success.
void check(cudaError_t status, std::string_view function);

/// 0 where there is no GPU. Then nothing else here calls CUDA.
int device_count();
int current_device();
/// Whether its kernels can touch memory that is not pinned, as on Grace Hopper or with HMM.
bool reaches_pageable_memory(int device);

/// From the farthest from a device to the nearest. Managed memory counts as the device's.
enum class memory { pageable, pinned, device };
/// It asks through `device`, since asking makes a context.
memory memory_at(const void* pointer, int device);

/// On the current device, or on the host if there is none.
void* allocate(std::size_t bytes);
void deallocate(void* pointer);

/// On the current device. It is there for work that `stream` gets from now on, and is freed behind the last of that.
std::shared_ptr<void> allocate_for_stream(std::size_t bytes, cudaStream_t stream);

}  // namespace rondo::nccl
