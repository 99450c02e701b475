#include "runtime/cuda/memory_pool.hpp"
#include "test/support/cuda/emulation.hpp"

#include <boost/test/unit_test.hpp>

BOOST_FIXTURE_TEST_SUITE(memory_pool_emulated_test, rondo::test::emulation::fresh_runtime)

using rondo::detail::memory_pool;
namespace emulation = rondo::test::emulation;

memory_pool::block take(memory_pool& pool, std::size_t bytes) {
  memory_pool::block taken;
  BOOST_REQUIRE(pool.take(taken, memory_pool::kind::device, bytes) == cudaSuccess);
  return taken;
}

BOOST_AUTO_TEST_CASE(a_block_is_used_again_until_memory_runs_out) {
  memory_pool pool;
  auto block = take(pool, 1024);
  const std::byte* const first = block.get();
  block.reset();
  BOOST_TEST((take(pool, 1024).get() == first));
  emulation::fail_call("cudaMalloc", cudaErrorMemoryAllocation);
  take(pool, 2048);
  BOOST_TEST(emulation::count().device_bytes == 2048U);
  pool.close();
  BOOST_TEST(emulation::count().device_bytes == 0U);
}

BOOST_AUTO_TEST_CASE(a_discarded_block_is_not_used_again_and_is_freed_when_no_other_is_in_use) {
  memory_pool pool;
  memory_pool::block other = take(pool, 512);
  memory_pool::discard(take(pool, 1024));
  take(pool, 1024);
  BOOST_TEST(emulation::count().device_bytes == 2560U);
  other.reset();
  BOOST_TEST(emulation::count().device_bytes == 1536U);
  pool.close();
}

BOOST_AUTO_TEST_SUITE_END()
