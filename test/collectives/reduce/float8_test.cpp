#include "collectives/reduce/float8.hpp"

#include "collectives/reduce/kernels.hpp"
#include "runtime/os/simd_targets.hpp"

#include <boost/test/unit_test.hpp>
#include <hwy/targets.h>

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <random>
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

// The storage types convert one value at a time, with the code that a GPU runs.
template <class Float8>
void compare_vectors_with_scalars() {
  // Every pair, a random third value to reach the floats between their results, and a tail that fills no vector.
  constexpr std::size_t count = 65536 + 3;
  std::mt19937 random(1);
  std::array<std::vector<std::byte>, 3> inputs;
  for (std::size_t at = 0; at < count; ++at) {
    inputs[0].push_back(static_cast<std::byte>(at / 256));
    inputs[1].push_back(static_cast<std::byte>(at));
    inputs[2].push_back(static_cast<std::byte>(random()));
  }
  const std::array<detail::fold_operand, 3> operands{
      {{inputs[0].data(), 1}, {inputs[1].data(), 1}, {inputs[2].data(), 1}}};
  for (const reduction_kind kind : {sum, prod}) {
    std::vector<std::byte> expected(count);
    for (std::size_t at = 0; at < count; ++at) {
      const auto value = [&](int operand) { return static_cast<float>(std::bit_cast<Float8>(inputs.at(operand)[at])); };
      expected[at] = std::bit_cast<std::byte>(
          Float8(kind == sum ? value(0) + value(1) + value(2) : value(0) * value(1) * value(2)));
    }
    for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      const detail::fold_kernel kernel = detail::find_kernel(dtype_of<Float8>, kind);
      hwy::SetSupportedTargetsForTest(0);
      std::vector<std::byte> out(count);
      kernel({out.data(), operands, count, 3});
      BOOST_TEST((out == expected), to_string(dtype_of<Float8>)
                                        << ' ' << to_string(kind) << " on " << hwy::TargetName(target));
    }
  }
}

BOOST_AUTO_TEST_CASE(every_instruction_set_converts_as_the_storage_types_do) {
  compare_vectors_with_scalars<float8_e4m3>();
  compare_vectors_with_scalars<float8_e5m2>();
}

BOOST_AUTO_TEST_SUITE_END()
