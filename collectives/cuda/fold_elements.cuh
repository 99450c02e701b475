#pragma once

// What becomes of one element. Each step is that of collectives/reduce/, in the same order, so the bits are the same.
// A format turns a `stored` element into a `lane` and back. An accumulator starts from the first operand's lane.

#include "collectives/reduce/float8.hpp"

#include <cuda_fp16.h>

#include <limits>
#include <type_traits>

namespace rondo::detail::folding {

template <class T>
inline constexpr T infinity = std::numeric_limits<T>::infinity();

template <class T>
using bits_of = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

template <class T>
__device__ bool is_nan(T value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

template <class T>
struct native_format {
  using stored = T;
  using lane = T;

  static __device__ T widen(T value) { return value; }
  static __device__ T narrow(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      // A GPU's NaN has other bits than the host's, so use the host's.
      constexpr auto one_nan = static_cast<bits_of<T>>(sizeof(T) == 4 ? 0x7fc0'0000 : 0x7ff8'0000'0000'0000);
      if (is_nan(value)) return same_bits<T>(one_nan);
    }
    return value;
  }
};

/// A GPU converts in one instruction; half.hpp's dozen would keep it from the memory's speed.
struct float16_format {
  using stored = std::uint16_t;
  using lane = float;

  static __device__ float widen(stored half) { return __half2float(__half_raw{half}); }
  static __device__ stored narrow(float value) { return is_nan(value) ? 0x7e00 : __half_raw(__float2half_rn(value)).x; }
};

struct bfloat16_format {
  using stored = std::uint16_t;
  using lane = float;

  static __device__ float widen(stored half) { return widen_bfloat16(half); }
  static __device__ stored narrow(float value) { return is_nan(value) ? 0x7fc0 : narrow_to_bfloat16(value); }
};

template <class Codec>
struct float8_format : Codec {
  using stored = std::uint8_t;
  using lane = float;
};

/// The two choices differ only for NaNs and for zeros of opposite sign, where their union is a NaN and -0.
template <class T>
__device__ T float_minimum(T a, T b) {
  return same_bits<T>(same_bits<bits_of<T>>(a < b ? a : b) | same_bits<bits_of<T>>(b < a ? b : a));
}

enum class operation { sum, prod, min, max, bit_and, bit_or, bit_xor };

template <operation Operation, class T>
__device__ T combine(T a, T b) {
  constexpr bool floating = std::is_floating_point_v<T>;
  if constexpr (Operation == operation::sum) return a + b;
  // Left to itself, a 16-bit product would be an `int`, and overflow.
  if constexpr (Operation == operation::prod) return static_cast<std::common_type_t<T, unsigned>>(a) * b;
  if constexpr (Operation == operation::min && floating) return float_minimum(a, b);
  if constexpr (Operation == operation::max && floating) return -float_minimum(-a, -b);
  if constexpr (Operation == operation::min && !floating) return b < a ? b : a;
  if constexpr (Operation == operation::max && !floating) return a < b ? b : a;
  if constexpr (Operation == operation::bit_and) return a & b;
  if constexpr (Operation == operation::bit_or) return a | b;
  if constexpr (Operation == operation::bit_xor) return a ^ b;
}

template <class Format, operation Operation>
struct left_fold {
  using format = Format;
  using lane = typename Format::lane;

  lane folded;

  __device__ void start(lane value, std::uint32_t /*weight*/) { folded = value; }
  __device__ void add(lane value, std::uint32_t /*weight*/) { folded = combine<Operation>(folded, value); }
  __device__ lane finish(std::uint32_t /*total_weight*/) const { return folded; }
};

template <class T>
struct integer_mean : left_fold<native_format<std::make_unsigned_t<T>>, operation::sum> {
  __device__ std::make_unsigned_t<T> finish(std::uint32_t total_weight) const {
    using promoted = decltype(+T());
    return static_cast<T>(this->folded) / static_cast<promoted>(total_weight);
  }
};

/// The host goes back for `scaled_total` where `total` has overflowed. Here arithmetic is cheaper than a second read.
template <class Format>
struct weighted_mean {
  using format = Format;
  using lane = typename Format::lane;
  static constexpr lane scale = 0x1p-33;

  lane total;
  lane scaled_total;
  lane least;
  lane greatest;

  __device__ void start(lane value, std::uint32_t weight) {
    total = value * static_cast<lane>(weight);
    scaled_total = lane{0} + value * (static_cast<lane>(weight) * scale);
    least = greatest = value;
  }

  __device__ void add(lane value, std::uint32_t weight) {
    total += value * static_cast<lane>(weight);
    scaled_total += value * (static_cast<lane>(weight) * scale);
    least = value < least ? value : least;
    greatest = greatest < value ? value : greatest;
  }

  __device__ lane finish(std::uint32_t total_weight) const {
    const bool finite = -infinity<lane> < total && total < infinity<lane>;
    const auto weight = static_cast<lane>(total_weight);
    const lane mean = (finite ? total : scaled_total) / (finite ? weight : weight * scale);
    return mean < least ? least : greatest < mean ? greatest : mean;
  }
};

}  // namespace rondo::detail::folding
