#pragma once

#include "net/link/link.hpp"
#include "net/shm/segment.hpp"
#include "test/support/expect_error.hpp"
#include "test/support/random_problem.hpp"

#include <poll.h>

#include <algorithm>
#include <deque>

/// What every link must pass. `Ends` derives from `two_ends`, and opens them.
namespace rondo::test::link_suite {

using detail::envelope;
using detail::label;
using detail::lending;
using detail::link;
using detail::segment;
using detail::segment_registry;
using detail::wakeup;

inline constexpr std::size_t largest = 64 << 10;

struct two_ends {
  dice random{7};
  std::shared_ptr<segment_registry> segments = std::make_shared<segment_registry>();
  std::unique_ptr<link> near;
  std::unique_ptr<link> far;
};

inline bool wakes(link& sleeper, int within_ms) {
  const wakeup wanted = sleeper.prepare_sleep();
  std::array<pollfd, 3> files{{{wanted.readable[0], POLLIN}, {wanted.readable[1], POLLIN}, {wanted.writable, POLLOUT}}};
  return wanted.now || ::poll(files.data(), files.size(), within_ms) > 0;
}

// Random messages one way. The sender overwrites each buffer as soon as its send is complete.
class stream_of_messages {
 public:
  stream_of_messages(two_ends& ends, link& from, link& to)
      : random_(ends.random), from_(from), to_(to), home_(ends.segments->allocate(8 * largest)) {}

  int received() const { return received_; }

  void send() {
    for (; in_flight_.size() > from_.unfinished_sends(); in_flight_.pop_front())
      std::ranges::fill(in_flight_.front(), std::byte{0});
    if (in_flight_.size() == 8) return;
    const std::span<std::byte> payload(home_->data() + (sent_ % 8 * largest), size_of(sent_));
    std::ranges::copy(content_of(sent_), payload.begin());
    if (!from_.try_send(label{static_cast<std::byte>(sent_)}, payload,
                        random_.one_in(2) ? lending::allowed : lending::forbidden))
      return;
    in_flight_.push_back(payload);
    ++sent_;
  }

  void receive() {
    const envelope* const head = to_.peek();
    if (head == nullptr) return;
    BOOST_REQUIRE((head->size == size_of(received_) && head->label[0] == static_cast<std::byte>(received_)));
    inbox_.resize(head->size);
    const int way = received_ % 3;
    const std::byte* const lying_at = way > 0 && !has_borrowed_ ? to_.borrow() : nullptr;
    has_borrowed_ = has_borrowed_ || lying_at != nullptr;
    if (way > 0 && !has_borrowed_) return;
    if (way == 1) {
      std::copy_n(lying_at, inbox_.size(), inbox_.begin());
      to_.release();
    } else if (!to_.receive(inbox_.data())) {
      return;
    }
    BOOST_REQUIRE_MESSAGE(inbox_ == content_of(received_), "message " << received_);
    has_borrowed_ = false;
    ++received_;
  }

 private:
  static std::size_t size_of(int number) {
    dice sizes(number);
    return sizes.one_in(2) ? sizes.below(40) : sizes.one_in(8) ? largest : sizes.below(largest);
  }
  static std::vector<std::byte> content_of(int number) {
    std::vector<std::byte> content(size_of(number));
    for (std::size_t i = 0; i < content.size(); i += 13) content[i] = static_cast<std::byte>(1 + ((i + number) % 250));
    return content;
  }

  dice& random_;
  link& from_;
  link& to_;
  std::shared_ptr<segment> home_;
  std::deque<std::span<std::byte>> in_flight_;
  std::vector<std::byte> inbox_;
  bool has_borrowed_ = false;
  int sent_ = 0;
  int received_ = 0;
};

template <class Ends>
void messages_arrive_whole_and_in_order_both_ways() {
  Ends ends;
  std::array ways{stream_of_messages(ends, *ends.near, *ends.far), stream_of_messages(ends, *ends.far, *ends.near)};
  while (ways[0].received() < 600 || ways[1].received() < 600) {
    stream_of_messages& way = ways.at(ends.random.below(2));
    const bool sends = ends.random.one_in(2);
    for (std::uint64_t burst = ends.random.below(10); burst > 0; --burst) sends ? way.send() : way.receive();
  }
}

template <class Ends>
void a_sender_is_held_back_and_woken_and_nothing_is_lost() {
  for (const std::size_t size : {std::size_t{8}, largest}) {
    Ends ends;
    const std::vector<std::byte> payload(size);
    int sent = 0;
    for (; ends.near->try_send({}, payload, lending::forbidden); ++sent) BOOST_REQUIRE(sent < 1'000'000);
    std::vector<std::byte> inbox(size);
    for (int received = 0; received < sent;) {
      if (ends.far->peek() != nullptr && ends.far->receive(inbox.data())) {
        ++received;
      } else if (ends.near->unfinished_sends() > 0) {
        BOOST_REQUIRE(wakes(*ends.far, 1) || wakes(*ends.near, 10'000));
      }
    }
    // An adapter's acknowledgement may still be on its way.
    if (ends.near->kind() == transport::ib) {
      while (ends.near->unfinished_sends() > 0) BOOST_REQUIRE(wakes(*ends.near, 10'000));
    }
    BOOST_TEST(ends.near->unfinished_sends() == 0U);
    BOOST_TEST(ends.far->peek() == nullptr);
  }
}

// Plans count on this: a rank may have to send before it can make room for what it receives.
template <class Ends>
void an_end_whose_messages_were_read_can_send_however_many_it_has_not_read() {
  Ends ends;
  const std::vector<std::byte> payload(largest);
  std::vector<std::byte> inbox(largest);
  for (int round = 0; round < 30; ++round) {
    for (int tries = 0; tries < 100; ++tries) ends.near->try_send({}, payload, lending::forbidden);
    for (int tries = 0; !ends.far->try_send({}, payload, lending::forbidden); ++tries) {
      ends.far->unfinished_sends();
      BOOST_REQUIRE(tries < 1000 || wakes(*ends.far, 10'000));
    }
    while (ends.near->peek() == nullptr || !ends.near->receive(inbox.data())) ends.far->unfinished_sends();
  }
}

template <class Ends>
void what_was_sent_outlives_its_sender_and_then_the_end_shows() {
  Ends ends;
  const std::vector<std::byte> payload(100, std::byte{9});
  BOOST_REQUIRE(ends.far->try_send({}, payload, lending::forbidden));  // Never read.
  BOOST_REQUIRE(ends.near->try_send({}, payload, lending::forbidden));
  while (ends.near->unfinished_sends() > 0) {
    if (ends.far->peek() != nullptr) ends.far->borrow();
  }
  while (!ends.near->drain()) {
  }
  ends.near.reset();
  std::vector<std::byte> inbox(100);
  while (ends.far->peek() == nullptr || !ends.far->receive(inbox.data())) {
  }
  BOOST_TEST((inbox == payload));
  const auto wait_for_more = [&] {
    while (ends.far->peek() == nullptr) BOOST_REQUIRE(wakes(*ends.far, 10'000));
  };
  BOOST_CHECK_EXCEPTION(wait_for_more(), error,
                        [](const error& thrown) { return thrown.code() == errc::connection_ended; });
}

template <class Ends>
void a_receiver_sleeps_until_a_message_comes() {
  Ends ends;
  BOOST_TEST(ends.far->peek() == nullptr);
  const wakeup wanted = ends.far->prepare_sleep();
  std::array<pollfd, 2> files{{{wanted.readable[0], POLLIN}, {wanted.readable[1], POLLIN}}};
  BOOST_TEST((!wanted.now && ::poll(files.data(), files.size(), 0) == 0));
  BOOST_REQUIRE(ends.near->try_send({}, {}, lending::forbidden));
  BOOST_TEST(::poll(files.data(), files.size(), 10'000) == 1);
}

}  // namespace rondo::test::link_suite
