#pragma once

#include <rondo/version.hpp>

#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace rondo {

/// An element type. The values travel between ranks, so they never change.
enum class dtype : std::uint8_t {
  int8,
  uint8,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  /// A type of the user's: it can be moved, and reduced by a function of the user's.
  opaque,
  /// The 8-bit floating-point types of CUDA and PyTorch. A finite result that is too large becomes the largest finite
  /// value.
  float8_e4m3,
  float8_e5m2,
  int16,
  uint16,
  /// `bool`: a byte that is 0 or 1.
  boolean,
  /// `std::complex<float>` and `std::complex<double>`.
  complex64,
  complex128,
};

/// Its name, such as `float32`.
std::string_view to_string(dtype type) noexcept;

/// In bytes; 0 for `opaque`.
constexpr std::size_t size_of(dtype type) noexcept {
  switch (type) {
    case dtype::int8:
    case dtype::uint8:
    case dtype::boolean:
    case dtype::float8_e4m3:
    case dtype::float8_e5m2: return 1;
    case dtype::int16:
    case dtype::uint16:
    case dtype::float16:
    case dtype::bfloat16: return 2;
    case dtype::int32:
    case dtype::uint32:
    case dtype::float32: return 4;
    case dtype::int64:
    case dtype::uint64:
    case dtype::float64:
    case dtype::complex64: return 8;
    case dtype::complex128: return 16;
    case dtype::opaque: break;
  }
  return 0;
}

/// IEEE 754 binary16, for storage.
struct float16 {
  std::uint16_t bits;  ///< The encoding.

  float16() = default;
  /// Rounds to nearest, ties to even.
  explicit float16(float value) noexcept;
  /// Exact.
  explicit operator float() const noexcept;
};

/// The upper half of a `float`, for storage.
struct bfloat16 {
  std::uint16_t bits;  ///< The encoding.

  bfloat16() = default;
  /// Rounds to nearest, ties to even.
  explicit bfloat16(float value) noexcept;
  /// Exact.
  explicit operator float() const noexcept;
};

/// An 8-bit floating-point number with no infinity, for storage. Conversion from `float` saturates at 448.
struct float8_e4m3 {
  std::uint8_t bits;  ///< The encoding.

  float8_e4m3() = default;
  /// Rounds to nearest, ties to even.
  explicit float8_e4m3(float value) noexcept;
  /// Exact.
  explicit operator float() const noexcept;
};

/// The upper half of a `float16`, for storage. Conversion from `float` saturates finite values at 57,344.
struct float8_e5m2 {
  std::uint8_t bits;  ///< The encoding.

  float8_e5m2() = default;
  /// Rounds to nearest, ties to even.
  explicit float8_e5m2(float value) noexcept;
  /// Exact.
  explicit operator float() const noexcept;
};

/// Specialise this as true to let buffers hold `T`, which must be trivially copyable, as `dtype::opaque`.
/// It has no effect on a type that has a `dtype` of its own.
template <class T>
inline constexpr bool enable_element = false;

namespace detail {

template <class T>
consteval dtype classify_element() {
  if constexpr (std::same_as<T, float>) return dtype::float32;
  if constexpr (std::same_as<T, double>) return dtype::float64;
  if constexpr (std::same_as<T, float16>) return dtype::float16;
  if constexpr (std::same_as<T, bfloat16>) return dtype::bfloat16;
  if constexpr (std::same_as<T, float8_e4m3>) return dtype::float8_e4m3;
  if constexpr (std::same_as<T, float8_e5m2>) return dtype::float8_e5m2;
  if constexpr (std::same_as<T, std::complex<float>>) return dtype::complex64;
  if constexpr (std::same_as<T, std::complex<double>>) return dtype::complex128;
  if constexpr (std::same_as<T, bool>) return dtype::boolean;
  // The sign of `char` differs between processors, and ranks must agree.
  if constexpr (std::same_as<T, std::byte> || std::same_as<T, char>) return dtype::uint8;
  if constexpr (std::integral<T>) {
    if (sizeof(T) == 1) return std::is_signed_v<T> ? dtype::int8 : dtype::uint8;
    if (sizeof(T) == 2) return std::is_signed_v<T> ? dtype::int16 : dtype::uint16;
    if (sizeof(T) == 4) return std::is_signed_v<T> ? dtype::int32 : dtype::uint32;
    if (sizeof(T) == 8) return std::is_signed_v<T> ? dtype::int64 : dtype::uint64;
  }
  return dtype::opaque;
}

/// Compilers print this name when it does not hold, so it says what to do.
template <class T>
concept built_in_or_named_by_enable_element = classify_element<T>() != dtype::opaque || enable_element<T>;

}  // namespace detail

/// What a buffer may hold.
template <class T>
concept element = detail::built_in_or_named_by_enable_element<std::remove_cv_t<T>> && std::is_trivially_copyable_v<T>;

/// The `dtype` of a C++ type.
template <element T>
inline constexpr dtype dtype_of = detail::classify_element<std::remove_cv_t<T>>();

}  // namespace rondo
