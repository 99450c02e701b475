#include "test/support/local_job.hpp"
#include "test/support/skip.hpp"

#include <boost/asio/recycling_allocator.hpp>
#include <boost/test/unit_test.hpp>

#include <malloc.h>

namespace {
thread_local std::uint64_t allocations_on_this_thread = 0;
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
// `new` ends in these, and so does Asio's allocator, which bypasses it. glibc has them under second names.
// NOLINTBEGIN(*-reserved-identifier, *-inconsistent-declaration-parameter-name, *-identifier-naming)
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) noexcept {
  ++allocations_on_this_thread;
  return __libc_malloc(size);
}
void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  ++allocations_on_this_thread;
  return __libc_memalign(alignment, size);
}
int posix_memalign(void** memory, std::size_t alignment, std::size_t size) noexcept {
  return (*memory = aligned_alloc(alignment, size)) == nullptr ? ENOMEM : 0;
}
}
// NOLINTEND(*-reserved-identifier, *-inconsistent-declaration-parameter-name, *-identifier-naming)
#endif

BOOST_AUTO_TEST_SUITE(allocation_test)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::test;

constexpr std::string_view sanitizer_allocates = "a sanitizer has a malloc of its own";

BOOST_AUTO_TEST_CASE(the_count_sees_new_and_asio) {
  if (is_sanitized) return skip(sanitizer_allocates);
  const std::uint64_t before = allocations_on_this_thread;
  asio::recycling_allocator<char> asios;
  asios.deallocate(asios.allocate(100'000), 100'000);
  const std::uint64_t between = allocations_on_this_thread;
  const std::string text = std::to_string(before) + std::string(100, ' ');
  const std::uint64_t after = allocations_on_this_thread;
  BOOST_TEST((before < between && between < after), text);
}

BOOST_AUTO_TEST_CASE(collectives_that_have_run_before_allocate_nothing) {
  if (is_sanitized) return skip(sanitizer_allocates);
  for (const transport link : {transport::shm, transport::tcp}) {
    options settings = test_options(link);
    settings.algorithm = algorithm::ring;
    on_one_context(3, settings, [](communicator& comm) -> asio::awaitable<void> {
      std::vector<float> all(300'000);
      std::vector<float> block(100'000);
      // First uses allocate, and so does diagnosing a stall; the best round has neither.
      std::uint64_t fewest = -1;
      for (int round = 0; round < 20; ++round) {
        const std::uint64_t before = allocations_on_this_thread;
        co_await comm.async_all_reduce(all, sum);
        co_await comm.async_reduce_scatter(all, block, max);
        co_await comm.async_barrier();
        std::array<future<void>, 20> overlapping;
        for (std::size_t i = 0; i < overlapping.size(); ++i)
          overlapping.at(i) = comm.async_all_reduce(std::span(all).subspan(i * 10, 10), sum);
        for (future<void>& each : overlapping) co_await each;
        fewest = std::min(fewest, allocations_on_this_thread - before);
      }
      BOOST_TEST(allocations_on_this_thread > 0U);
      BOOST_TEST(fewest == 0U);
    });
  }
}

BOOST_AUTO_TEST_CASE(nor_do_blocking_calls) {
  if (is_sanitized) return skip(sanitizer_allocates);
  context loop;
  std::vector<communicator> ranks = async_join_local(loop.get_executor(), 2, test_options()).get();
  std::vector data(2, std::vector<float>(300'000));
  std::uint64_t fewest = -1;
  for (int round = 0; round < 1000 && fewest > 0; ++round) {
    const std::uint64_t before = allocations_on_this_thread;
    for (const std::size_t count : {1, 300'000}) {
      future<void> first = ranks[0].async_all_reduce(std::span(data[0]).first(count), sum);
      ranks[1].async_all_reduce(std::span(data[1]).first(count), sum).get();
      first.get();
    }
    fewest = std::min(fewest, allocations_on_this_thread - before);
  }
  BOOST_TEST(fewest == 0U);
}

BOOST_AUTO_TEST_SUITE_END()
