#include "net/shm/block_exchange.hpp"

#include "test/support/expect_error.hpp"
#include "test/support/random_problem.hpp"

#include <algorithm>
#include <deque>

BOOST_AUTO_TEST_SUITE(block_exchange_test)

using namespace rondo;
using detail::block_exchange;

struct two_accounts {
  static constexpr std::size_t block_size = 1024;

  struct payload {
    block_exchange::extent where;
    std::size_t size;
  };

  std::array<std::atomic<std::uint32_t>, 2> handed_over{};
  std::array<block_exchange, 2> ends{
      {{block_size, true, handed_over[0], handed_over[1]}, {block_size, false, handed_over[1], handed_over[0]}}};
  /// By sender.
  std::array<std::deque<payload>, 2> unread;

  bool is_unread(std::uint64_t offset, std::size_t size) const {
    return std::ranges::any_of(unread, [&](const auto& way) {
      return std::ranges::any_of(way, [&](const payload& each) {
        return offset < each.where.offset + each.size && each.where.offset < offset + size;
      });
    });
  }
};

// Each seed favours one end, or sending over reading, in its own measure.
BOOST_AUTO_TEST_CASE(unread_payloads_never_share_memory_and_an_end_with_none_can_always_send) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    test::dice random(seed);
    two_accounts link;
    const std::uint64_t lopsided = 2 + random.below(20);
    const std::uint64_t reads = 2 + random.below(3);
    for (int step = 0; step < 1000; ++step) {
      const std::size_t from = (seed % 2) ^ (random.one_in(lopsided) ? 1U : 0U);
      std::deque<two_accounts::payload>& way = link.unread.at(from);
      if (random.one_in(reads) && !way.empty()) {
        link.ends.at(1 - from).consume(way.front().where);
        way.pop_front();
        continue;
      }
      const std::size_t size = 1 + random.below(random.one_in(2) ? 100 : two_accounts::block_size);
      const std::optional<block_exchange::extent> room = link.ends.at(from).reserve(size);
      // A sender that waited for the other direction to be read could deadlock a plan.
      BOOST_REQUIRE_MESSAGE(room || !way.empty(), "seed " << seed);
      if (!room) continue;
      BOOST_REQUIRE(room->offset + size <= block_exchange::block_count * two_accounts::block_size);
      BOOST_REQUIRE_MESSAGE(!link.is_unread(room->offset, size), "seed " << seed);
      way.push_back({*room, size});
    }
  }
}

BOOST_FIXTURE_TEST_CASE(an_answer_goes_where_the_question_was, two_accounts) {
  const block_exchange::extent question = ends[0].reserve(block_size).value();
  ends[1].consume(question);
  BOOST_TEST(ends[1].reserve(block_size).value().offset == question.offset);
}

BOOST_FIXTURE_TEST_CASE(a_stream_in_one_direction_gets_most_of_the_blocks, two_accounts) {
  std::vector<block_exchange::extent> in_flight;
  for (int burst = 0; burst < 10; ++burst) {
    for (const block_exchange::extent each : std::exchange(in_flight, {})) ends[1].consume(each);
    while (const auto room = ends[0].reserve(block_size)) in_flight.push_back(*room);
  }
  // All but the reader's spare, and what it keeps.
  BOOST_TEST(in_flight.size() == block_exchange::block_count - 1 - block_exchange::most_kept_by_reader);
}

BOOST_FIXTURE_TEST_CASE(a_payload_larger_than_a_block_is_refused, two_accounts) {
  test::expect_error([&] { ends[0].reserve(block_size + 1); }, errc::protocol_error);
}

BOOST_AUTO_TEST_SUITE_END()
