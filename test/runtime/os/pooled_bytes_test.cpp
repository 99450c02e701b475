#include "runtime/os/pooled_bytes.hpp"

#include <boost/test/unit_test.hpp>

#include <bit>
#include <vector>

BOOST_AUTO_TEST_SUITE(pooled_bytes_test)

using namespace rondo::detail;

BOOST_AUTO_TEST_CASE(blocks_of_every_size_begin_on_a_cache_line) {
  std::pmr::unsynchronized_pool_resource pool;
  std::vector<pooled_bytes> blocks;
  for (std::size_t size = 1; size < 1000; ++size) {
    const std::byte* const start = blocks.emplace_back(pool, size).data();
    BOOST_REQUIRE_MESSAGE(std::bit_cast<std::uintptr_t>(start) % 64 == 0, size << " bytes");
  }
}

BOOST_AUTO_TEST_SUITE_END()
