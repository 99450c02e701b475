#include "runtime/os/copy.hpp"

#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <vector>

BOOST_AUTO_TEST_SUITE(copy_test)

using namespace rondo::detail;

BOOST_AUTO_TEST_CASE(every_size_and_alignment_is_copied_and_nothing_more) {
  std::vector<std::byte> source(5000);
  for (std::size_t i = 0; i < source.size(); ++i) source[i] = static_cast<std::byte>(1 + (i % 251));
  for (const auto copy : {copy_bytes, copy_by_libc, copy_past_caches}) {
    for (std::size_t size = copy != copy_past_caches ? 0 : shortest_vector_copy; size < 4800; size += 1 + (size / 40)) {
      for (std::ptrdiff_t shift = 0; shift < 70; shift += 1 + (shift / 8)) {
        std::vector<std::byte> target(source.size());
        std::vector<std::byte> expected(source.size());
        std::copy_n(source.begin() + (shift % 3), size, expected.begin() + shift);
        copy(target.data() + shift, source.data() + (shift % 3), size);
        BOOST_REQUIRE_MESSAGE(target == expected, size << " bytes, " << shift << " in");
      }
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
