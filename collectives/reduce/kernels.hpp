#pragma once

#include <rondo/reduction.hpp>

#include <span>

namespace rondo::detail {

struct fold_operand {
  const std::byte* data;
  /// How many ranks' inputs this operand already stands for. Only `avg` looks at it.
  std::uint32_t weight;
};

/// `out[i] = (operands[0][i] op operands[1][i]) op ...`, for two or more operands.
/// Nothing need be aligned. `out` may equal any operand, and otherwise overlaps none.
struct fold {
  std::byte* out;
  std::span<const fold_operand> operands;
  std::size_t count;
  /// The ranks in the whole reduction. The integer `avg` whose weights add up to this one divides.
  std::uint32_t ranks;
};

using fold_kernel = void (*)(const fold&);

/// The kernel for the best instruction set of this processor, or null if the reduction does not apply to the type.
/// Every instruction set gives the same bits.
fold_kernel find_kernel(dtype type, reduction_kind kind) noexcept;

constexpr bool is_floating_point(dtype type) noexcept { return type >= dtype::float16 && type != dtype::opaque; }

}  // namespace rondo::detail
