#pragma once

#include "test/net/link_suite.hpp"
#include "test/support/rdma_link_maker.hpp"

namespace rondo::test {

/// The near end sends segments where they lie, and the far end copies them.
struct rdma_ends : link_suite::two_ends {
  explicit rdma_ends(detail::ib_shape shape = {}, std::uint16_t rails = 1, const options& settings = {}) {
    shape.largest_message = link_suite::largest;
    shape.retries_if_unready = 0;
    auto [one, other] = rdma_link_maker(shape, segments->registered(), settings).make(rails);
    near_queues = &one->rails()[0].queues();
    near = std::move(one);
    far = std::move(other);
  }

  static std::vector<std::byte> carry(detail::link& from, detail::link& to, std::span<const std::byte> payload) {
    while (!from.try_send({}, payload, detail::lending::forbidden)) to.peek();
    while (from.unfinished_sends() > 0) BOOST_REQUIRE(link_suite::wakes(from, 10'000));
    while (to.peek() == nullptr) BOOST_REQUIRE(link_suite::wakes(to, 10'000));
    std::vector<std::byte> arrived(to.peek()->size);
    BOOST_REQUIRE(to.receive(arrived.data()));
    return arrived;
  }

  /// The suite sends large messages to an end that it does not poll, which could then grant no ring.
  void open_rings() {
    const std::vector<std::byte> payload(link_suite::largest);
    carry(*near, *far, payload);
    carry(*far, *near, payload);
  }

  detail::verbs::queue_pair* near_queues = nullptr;
};

inline constexpr detail::ib_shape cramped_shape{.depth = 2, .longest_write = 20'000, .inline_bytes = 0};

template <class Ends>
void pass_link_suite() {
  link_suite::messages_arrive_whole_and_in_order_both_ways<Ends>();
  link_suite::what_was_sent_outlives_its_sender_and_then_the_end_shows<Ends>();
  link_suite::a_receiver_sleeps_until_a_message_comes<Ends>();
  struct with_rings : Ends {
    with_rings() { this->open_rings(); }
  };
  link_suite::a_sender_is_held_back_and_woken_and_nothing_is_lost<with_rings>();
  link_suite::an_end_whose_messages_were_read_can_send_however_many_it_has_not_read<with_rings>();
}

}  // namespace rondo::test
