#pragma once

// Between fold.cpp and the kernels, which are C++17 and so cannot see Rondo's own types.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace rondo::detail {

/// The operands travel as the kernel's arguments, so no list has to outlive the launch. A longer list costs more there.
inline constexpr std::size_t short_fold_capacity = 16;
inline constexpr std::size_t long_fold_capacity = 2048;

template <std::size_t Capacity>
struct fold_arguments {
  std::byte* out;
  std::size_t bytes;
  std::uint32_t operand_count;
  std::uint32_t total_weight;
  // NOLINTBEGIN(*-avoid-c-arrays): the members of std::array are not device functions.
  const std::byte* operands[Capacity];
  std::uint32_t weights[Capacity];
  // NOLINTEND(*-avoid-c-arrays)
};

/// `type` and `kind` are the values of a `dtype` and a `reduction_kind`. An integer `avg` always divides.
template <std::size_t Capacity>
cudaError_t launch_fold_kernel(std::size_t type, std::size_t kind, const fold_arguments<Capacity>& job,
                               cudaStream_t stream);

template <std::size_t Capacity>
cudaError_t load_fold_kernels();

}  // namespace rondo::detail
