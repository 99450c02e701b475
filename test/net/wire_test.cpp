#include "net/wire/wire.hpp"

#include "test/support/expect_error.hpp"

#include <boost/test/unit_test.hpp>

BOOST_AUTO_TEST_SUITE(wire_test)

using namespace rondo;
using namespace rondo::detail;

BOOST_AUTO_TEST_CASE(a_flag_is_0_or_1) {
  BOOST_TEST(!decode<bool>(encode(std::uint8_t{0})));
  BOOST_TEST(decode<bool>(encode(std::uint8_t{1})));
  test::expect_error([] { decode<bool>(encode(std::uint8_t{2})); }, errc::protocol_error);
}

BOOST_AUTO_TEST_SUITE_END()
