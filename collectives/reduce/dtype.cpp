#include <rondo/dtype.hpp>

#include "collectives/reduce/float8.hpp"
#include "collectives/reduce/half.hpp"

namespace rondo {

std::string_view to_string(dtype type) noexcept {
  switch (type) {
    case dtype::int8: return "int8";
    case dtype::uint8: return "uint8";
    case dtype::int32: return "int32";
    case dtype::uint32: return "uint32";
    case dtype::int64: return "int64";
    case dtype::uint64: return "uint64";
    case dtype::float16: return "float16";
    case dtype::bfloat16: return "bfloat16";
    case dtype::float32: return "float32";
    case dtype::float64: return "float64";
    case dtype::opaque: return "opaque";
    case dtype::float8_e4m3: return "float8_e4m3";
    case dtype::float8_e5m2: return "float8_e5m2";
    case dtype::int16: return "int16";
    case dtype::uint16: return "uint16";
    case dtype::boolean: return "bool";
    case dtype::complex64: return "complex64";
    case dtype::complex128: return "complex128";
  }
  return "unknown";
}

float16::float16(float value) noexcept : bits(detail::narrow_to_float16(value)) {}
float16::operator float() const noexcept { return detail::widen_float16(bits); }

bfloat16::bfloat16(float value) noexcept : bits(detail::narrow_to_bfloat16(value)) {}
bfloat16::operator float() const noexcept { return detail::widen_bfloat16(bits); }

float8_e4m3::float8_e4m3(float value) noexcept : bits(detail::e4m3_codec::narrow(value)) {}
float8_e4m3::operator float() const noexcept { return detail::e4m3_codec::widen(bits); }

float8_e5m2::float8_e5m2(float value) noexcept : bits(detail::e5m2_codec::narrow(value)) {}
float8_e5m2::operator float() const noexcept { return detail::e5m2_codec::widen(bits); }

}  // namespace rondo
