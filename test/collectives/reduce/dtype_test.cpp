#include <rondo/reduction.hpp>

#include "test/support/reference.hpp"

#include <boost/test/unit_test.hpp>

#include <bit>
#include <cmath>
#include <limits>
#include <tuple>

BOOST_AUTO_TEST_SUITE(dtype_test)

using namespace rondo;
using halves = std::tuple<float16, bfloat16>;

BOOST_AUTO_TEST_CASE_TEMPLATE(every_half_widens_exactly_and_comes_back, Half, halves) {
  for (std::uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const auto half = std::bit_cast<Half>(static_cast<std::uint16_t>(bits));
    const auto wide = static_cast<float>(half);
    const long double expected = test::read_element(dtype_of<Half>, reinterpret_cast<const std::byte*>(&half));
    if (std::isnan(expected)) {
      BOOST_REQUIRE(std::isnan(wide) && std::isnan(static_cast<float>(Half(wide))));
    } else {
      BOOST_REQUIRE(wide == expected && Half(wide).bits == bits);
    }
  }
}

BOOST_AUTO_TEST_CASE_TEMPLATE(floats_round_to_nearest_even, Half, halves) {
  int wrong = 0;
  // Every tie of either format has its 12 low bits clear.
  for (std::uint32_t high = 0; high < 1U << 20; ++high) {
    for (const std::uint32_t bits : {(high << 12) - 1, high << 12, (high << 12) + 1}) {
      const auto value = std::bit_cast<float>(bits);
      Half expected{};
      test::write_element(dtype_of<Half>, reinterpret_cast<std::byte*>(&expected), 0, value);
      const bool right =
          std::isnan(value) ? std::isnan(static_cast<float>(Half(value))) : Half(value).bits == expected.bits;
      if (!right) ++wrong;
    }
  }
  BOOST_TEST(wrong == 0);
}

static_assert(static_cast<int>(dtype::opaque) == 10 && static_cast<int>(dtype::float8_e5m2) == 12 &&
                  static_cast<int>(dtype::complex128) == 17,
              "the values travel between ranks");

BOOST_AUTO_TEST_CASE(names) {
  BOOST_TEST(to_string(dtype_of<std::int16_t>) == "int16");
  BOOST_TEST(to_string(dtype_of<std::uint16_t>) == "uint16");
  BOOST_TEST(to_string(dtype_of<const bool>) == "bool");
  BOOST_TEST(to_string(dtype_of<std::complex<float>>) == "complex64");
  BOOST_TEST(to_string(dtype_of<std::complex<double>>) == "complex128");
  BOOST_TEST(to_string(dtype_of<float8_e4m3>) == "float8_e4m3");
  BOOST_TEST(to_string(dtype_of<float8_e5m2>) == "float8_e5m2");
  BOOST_TEST(to_string(dtype::bfloat16) == "bfloat16");
  BOOST_TEST(to_string(bit_xor) == "bit_xor");
  BOOST_TEST(to_string(std::bit_cast<dtype>(std::uint8_t{200})) == "unknown");
}

BOOST_AUTO_TEST_SUITE_END()
