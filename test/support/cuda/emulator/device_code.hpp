#pragma once

// Included before a .cu file, this lets the host's compiler compile it. Its kernels then run on their stream's thread,
// one CUDA thread after another. So they cannot use shared memory or barriers, and `cudaLaunchKernelEx` launches them.
//
// Any aligned word of an argument that holds an address is taken for a pointer, so unused ones must be null.

#include <cuda_runtime.h>

#include <functional>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

// NOLINTBEGIN(*-reserved-identifier, readability-identifier-naming)
#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __grid_constant__
#define __grid_constant__
#define cudaLaunchKernelEx rondo::test::emulator::launch_kernel

inline thread_local constinit uint3 threadIdx{};
inline thread_local constinit uint3 blockIdx{};
inline thread_local constinit uint3 blockDim{};
inline thread_local constinit uint3 gridDim{};
// NOLINTEND(*-reserved-identifier, readability-identifier-naming)

namespace rondo::test::emulator {

/// Checks the pointers in `arguments` and turns them into their aliases, then queues `run_grid`.
cudaError_t launch_grid(const cudaLaunchConfig_t& config, const void* function,
                        const std::vector<std::span<std::byte>>& arguments, std::function<void()> run_grid);

inline void for_each_index(uint3& index, uint3 extent, const std::function<void()>& body) {
  for (index.z = 0; index.z < extent.z; ++index.z) {
    for (index.y = 0; index.y < extent.y; ++index.y) {
      for (index.x = 0; index.x < extent.x; ++index.x) body();
    }
  }
}

template <class T>
std::span<std::byte> bytes_of_argument(T& argument) {
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&argument);
#endif
  return std::as_writable_bytes(std::span(&argument, 1));
}

/// Instantiated once for each signature, and not for each kernel.
template <class... Parameters, class... Arguments>
cudaError_t launch_kernel(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...), Arguments&&... given) {
  const auto arguments = std::make_shared<std::tuple<Parameters...>>(std::forward<Arguments>(given)...);
  const auto bytes = std::apply(
      [](auto&... each) { return std::vector<std::span<std::byte>>{bytes_of_argument(each)...}; }, *arguments);
  return launch_grid(*config, reinterpret_cast<const void*>(kernel), bytes,
                     [kernel, arguments, grid = config->gridDim, block = config->blockDim] {
                       gridDim = grid;
                       blockDim = block;
                       for_each_index(blockIdx, grid, [&] {
                         for_each_index(threadIdx, block, [&] { std::apply(kernel, *arguments); });
                       });
                     });
}

}  // namespace rondo::test::emulator
