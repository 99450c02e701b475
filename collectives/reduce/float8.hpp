#pragma once

// The GPU's kernels include this too, so it is C++17.

#include "collectives/reduce/half.hpp"

namespace rondo::detail {

/// Converts an 8-bit floating-point type. `Largest` is the code of its largest finite value; of the codes above that,
/// the first is infinity if there are several, and the others are NaNs.
template <int FractionBits, std::uint32_t Largest>
struct float8_codec {
  static constexpr int fraction_bits = FractionBits;
  static constexpr std::uint32_t largest_code = Largest;
  static constexpr std::uint32_t bias = (1U << (6 - FractionBits)) - 1;
  static constexpr int dropped_bits = 23 - FractionBits;
  static constexpr std::uint32_t nan_code = 0x7f;
  static constexpr bool has_infinity = Largest + 1 != nan_code;
  static constexpr std::uint32_t float_infinity = 0x7f80'0000;
  /// The distance between subnormal values.
  static constexpr float quantum = 1.0F / (1U << (bias - 1 + FractionBits));
  /// Floats just above this lie a quantum apart, so adding it rounds a subnormal value.
  static constexpr float rounder = quantum * 0x1p23F;

  static RONDO_HOST_DEVICE float widen(std::uint8_t code) noexcept {
    const std::uint32_t magnitude = code & 0x7fU;
    std::uint32_t bits = (magnitude << dropped_bits) + ((127 - bias) << 23);
    if (magnitude < 1U << FractionBits) bits = same_bits<std::uint32_t>(static_cast<float>(code & 0x7f) * quantum);
    if (magnitude > Largest) bits = has_infinity && magnitude == Largest + 1 ? float_infinity : 0x7fc0'0000;
    return same_bits<float>((code & 0x80U) << 24 | bits);
  }

  /// Rounds to nearest, ties to even.
  static RONDO_HOST_DEVICE std::uint8_t narrow(float value) noexcept {
    const auto bits = same_bits<std::uint32_t>(value);
    const std::uint32_t magnitude = bits & 0x7fff'ffff;
    std::uint32_t code = magnitude < (128 - bias) << 23
                             ? same_bits<std::uint32_t>(same_bits<float>(magnitude) + rounder) & 0x7f
                             : round_off_bits(magnitude - ((127 - bias) << 23), dropped_bits);
    if (code > Largest) code = has_infinity && magnitude == float_infinity ? Largest + 1 : Largest;
    return magnitude > float_infinity ? nan_code : (bits >> 24 & 0x80) | code;
  }
};

using e4m3_codec = float8_codec<3, 0x7e>;
using e5m2_codec = float8_codec<2, 0x7b>;

}  // namespace rondo::detail
