#pragma once

#include <rondo/reduction.hpp>

#include <optional>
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

/// Complex types count too.
constexpr bool is_floating_point(dtype type) noexcept {
  switch (type) {
    case dtype::float8_e4m3:
    case dtype::float8_e5m2:
    case dtype::float16:
    case dtype::bfloat16:
    case dtype::float32:
    case dtype::float64:
    case dtype::complex64:
    case dtype::complex128: return true;
    default: return false;
  }
}

/// The bitwise reduction that does the work of `kind` on bytes that are 0 or 1, if there is one.
constexpr std::optional<reduction_kind> bitwise_for_bool(reduction_kind kind) noexcept {
  switch (kind) {
    case sum:
    case max:
    case bit_or: return bit_or;
    case prod:
    case min:
    case bit_and: return bit_and;
    case bit_xor: return bit_xor;
    default: return std::nullopt;
  }
}

}  // namespace rondo::detail
