#include "collectives/reduce/float8.hpp"

#include "collectives/reduce/kernels.hpp"

#include <boost/test/unit_test.hpp>

#include <array>
#include <cmath>
#include <limits>
#include <vector>

BOOST_AUTO_TEST_SUITE(float8_test)

using namespace rondo;

constexpr float float_infinity = std::numeric_limits<float>::infinity();

/// A format by its definition, rather than by bit tricks.
struct definition {
  dtype type;
  int fraction_bits;
  int bias;
  int largest_code;
  bool has_infinity;

  float value_of(int code) const {
    if (code >= 0x80) return -value_of(code - 0x80);
    if (code > largest_code) return has_infinity && code == largest_code + 1 ? float_infinity : NAN;
    const int exponent = std::max(code >> fraction_bits, 1);
    return std::ldexp(static_cast<float>(code - ((exponent - 1) << fraction_bits)), exponent - bias - fraction_bits);
  }

  int code_of(float value) const {
    if (std::isnan(value)) return 0x7f;
    if (std::signbit(value)) return 0x80 + code_of(-value);
    if (has_infinity && value == float_infinity) return largest_code + 1;
    int code = 0;
    for (; code < largest_code; ++code) {
      const float halfway = (value_of(code) + value_of(code + 1)) / 2;
      if (value < halfway || (value == halfway && code % 2 == 0)) break;
    }
    return code;
  }
};

constexpr definition e4m3{dtype::float8_e4m3, 3, 7, 0x7e, false};
constexpr definition e5m2{dtype::float8_e5m2, 2, 15, 0x7b, true};

BOOST_AUTO_TEST_CASE(the_formats_have_their_published_limits) {
  BOOST_TEST(detail::e4m3_codec::widen(0x7e) == 448);
  BOOST_TEST(detail::e4m3_codec::widen(1) == 0x1p-9F);
  BOOST_TEST(detail::e5m2_codec::widen(0x7b) == 57344);
  BOOST_TEST(detail::e5m2_codec::widen(1) == 0x1p-16F);
  BOOST_TEST(detail::e4m3_codec::narrow(-float_infinity) == 0xfe);
}

BOOST_AUTO_TEST_CASE(every_pair_of_values_reduces_as_the_definition_says) {
  std::vector<std::byte> left(65536);
  std::vector<std::byte> right(left.size());
  std::vector<std::byte> out(left.size());
  for (std::size_t at = 0; at < left.size(); ++at) {
    left[at] = static_cast<std::byte>(at / 256);
    right[at] = static_cast<std::byte>(at);
  }
  const std::array<detail::fold_operand, 2> operands{{{left.data(), 1}, {right.data(), 1}}};
  for (const definition& format : {e4m3, e5m2}) {
    for (const reduction_kind kind : {sum, prod, min, max, avg}) {
      detail::find_kernel(format.type, kind)({out.data(), operands, out.size(), 2});
      for (int at = 0; at < 65536; at += kind == sum ? 1 : 7) {
        const float a = format.value_of(at / 256);
        const float b = format.value_of(at % 256);
        const bool a_is_less = a == b ? std::signbit(a) : a < b;
        const float chosen = std::isunordered(a, b) ? NAN : a_is_less == (kind == min) ? a : b;
        const float exact = kind == sum ? a + b : kind == prod ? a * b : kind == avg ? (a + b) / 2 : chosen;
        if (std::to_integer<int>(out[at]) == format.code_of(exact)) continue;
        BOOST_FAIL(to_string(format.type) << ' ' << to_string(kind) << " of " << a << " and " << b << " has the code "
                                          << std::to_integer<int>(out[at]));
      }
    }
    BOOST_TEST(!detail::find_kernel(format.type, bit_or));
  }
}

BOOST_AUTO_TEST_SUITE_END()
