#pragma once

#include "collectives/plan/collective.hpp"
#include "collectives/reduce/kernels.hpp"

#include <array>

namespace rondo::test {

/// All but the 8-bit floating-point types, in which few sums are exact. They have tests of their own.
inline constexpr std::array numeric_dtypes{dtype::int8,    dtype::uint8,     dtype::int16,     dtype::uint16,
                                           dtype::int32,   dtype::uint32,    dtype::int64,     dtype::uint64,
                                           dtype::float16, dtype::bfloat16,  dtype::float32,   dtype::float64,
                                           dtype::boolean, dtype::complex64, dtype::complex128};

inline constexpr std::array builtin_reductions{sum, prod, min, max, avg, bit_and, bit_or, bit_xor};

/// The type of a complex number's two parts. Any other type is its own.
constexpr dtype scalar_of(dtype type) {
  return type == dtype::complex64 ? dtype::float32 : type == dtype::complex128 ? dtype::float64 : type;
}

constexpr bool is_floating(dtype type) {
  return scalar_of(type) >= dtype::float16 && scalar_of(type) <= dtype::float64;
}

constexpr bool applies_to(reduction_kind kind, dtype type, detail::collective call = detail::collective::all_reduce) {
  if (kind == avg) return type != dtype::boolean && !is_scan(call);
  if (scalar_of(type) != type) return kind == sum;
  return kind < avg || !is_floating(type);
}

/// Makes random bytes valid elements of `type`.
void make_valid(dtype type, std::span<std::byte> elements);

/// Element `index` of `data`, exactly. This and `write_element` take no complex type.
long double read_element(dtype type, const std::byte* data, std::size_t index = 0);

/// Rounds to nearest, ties to even, for floating-point types; truncates and wraps for integers.
void write_element(dtype type, std::byte* data, std::size_t index, long double value);

/// What the kernels must compute, bit for bit, one element at a time and with none of their code.
void reference_fold(dtype type, reduction_kind kind, const detail::fold& job);

}  // namespace rondo::test
