#include <rondo/dtype.hpp>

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
  }
  return "unknown";
}

float16::float16(float value) noexcept : bits(detail::narrow_to_float16(value)) {}
float16::operator float() const noexcept { return detail::widen_float16(bits); }

bfloat16::bfloat16(float value) noexcept : bits(detail::narrow_to_bfloat16(value)) {}
bfloat16::operator float() const noexcept { return detail::widen_bfloat16(bits); }

}  // namespace rondo
