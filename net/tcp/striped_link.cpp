#include "net/tcp/striped_link.hpp"

#include "net/link/path_capacity.hpp"
#include "runtime/errors/raise.hpp"
#include "runtime/settings/validate.hpp"

#include <sys/socket.h>

#include <algorithm>

namespace rondo::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t smallest_striped_message = std::size_t{16} << 10U;

// A tag has the sender's wish in its low bits, and the low bits of the message's position above them.
constexpr std::uint32_t wish_values = 32;
constexpr std::uint32_t tag_for(std::uint64_t position, int wish) {
  return static_cast<std::uint32_t>((position * wish_values) + wish);
}

}  // namespace

striped_link::striped_link(byte_stream first, int fixed_streams)
    : streams_(std::move(first)), fixed_streams_(fixed_streams) {
  gauges_->round_trip = streams_.first().status.least_round_trip;
}

void striped_link::set_path(const std::shared_ptr<shared_path>& path) {
  monitor_.set_path(path);
  enlarge_receive_buffer(streams_.first().wire.native_handle());
}

// What comes early waits in the kernel, whose buffer grows only as fast as it is read. Unlike SO_RCVBUF, a high
// low-water mark enlarges it without privileges, and it may still grow after that.
void striped_link::enlarge_receive_buffer(int connection) const {
  const network_path path{gauges_->round_trip, monitor_.path().bits_per_second};
  const int wanted = static_cast<int>(std::min<std::uint64_t>(bytes_in(path.round_trip, path), 16 << 20));
  for (const int mark : {wanted, 1}) ::setsockopt(connection, SOL_SOCKET, SO_RCVLOWAT, &mark, sizeof mark);
}

void striped_link::allow_streams(int cards, const std::function<void(int)>& dial) {
  cards_ = cards;
  dial_ = dial;
}

void striped_link::add_stream(int number, byte_stream connection) {
  if (dial_ && number >= dialled_) return;
  enlarge_receive_buffer(connection.get());
  streams_.add(number, std::move(connection));
  monitor_.note_new_stream();
  note_streams();
}

void striped_link::adjust_streams() {
  if (!dial_) return;
  const int wish = std::max(own_wish_, peers_wish_);
  const int wanted = wish == 0 ? 1 : fixed_streams_ > 0 ? fixed_streams_ : std::min(wish * cards_, max_streams);
  if (wanted < dialled_) streams_.retire_from(wanted);
  for (int number = std::exchange(dialled_, wanted); number < wanted; ++number) dial_(number);
}

void striped_link::note_streams() {
  const int count = streams_.count();
  if (gauges_->streams.exchange(count) != count) next_review_ = {};
}

bool striped_link::try_send(const label& head, std::span<const std::byte> payload, lending /*mode*/) {
  const bool is_large = payload.size() >= smallest_striped_message;
  if (is_large) review(payload.size());
  stream* const chosen = streams_.is_single() ? &streams_.first() : stream_for(is_large);
  found_no_room_ = chosen == nullptr;
  if (chosen == nullptr || !chosen->wire.try_send_tagged(head, payload, tag_for(sent_, own_wish_))) return false;
  chosen->last_sent = sent_++;
  chosen->has_room = false;
  monitor_.note_message(payload.size());
  return true;
}

stream* striped_link::stream_for(bool is_large) {
  const auto first_fit = [&]() -> stream* {
    const auto found = std::ranges::find_if(streams_, [&](const stream& each) {
      return each.takes_messages() && each.wire.is_flushed() && (each.has_room || !is_large);
    });
    return found == streams_.end() ? nullptr : &*found;
  };
  if (stream* const known = first_fit()) return known;
  has_read_ahead_ |= streams_.look_for_room();
  if (streams_.breakage()) throw error(*streams_.breakage());
  streams_.close_finished();
  note_streams();
  return first_fit();
}

std::size_t striped_link::unfinished_sends() {
  std::uint64_t oldest = sent_;
  for (stream& each : streams_) {
    if (each.is_greeted && each.wire.unfinished_sends() > 0) oldest = std::min(oldest, each.last_sent);
  }
  return sent_ - oldest;
}

stream* striped_link::find_next() {
  for (stream& each : streams_) {
    if (!each.is_greeted || !each.wire.has_header()) continue;
    each.wire.peek();
    if (each.wire.tag() / wish_values == tag_for(received_, 0) / wish_values) return &each;
  }
  return nullptr;
}

const envelope* striped_link::peek() {
  if (current_ != nullptr) return current_->wire.peek();
  has_read_ahead_ = false;
  if (streams_.is_single() && !streams_.first().end_reason) {
    if (streams_.first().wire.peek() == nullptr) return nullptr;
  } else if (find_next() == nullptr) {
    streams_.read_headers();
    streams_.close_finished();
    note_streams();
  }
  current_ = find_next();
  found_no_message_ = current_ == nullptr;
  if (found_no_message_) {
    raise_if_hopeless();
    return nullptr;
  }
  const int wish = static_cast<int>(current_->wire.tag() % wish_values);
  if (std::exchange(peers_wish_, wish) != wish) adjust_streams();
  return current_->wire.peek();
}

// When the peer drains, its connections end one by one, and the last may still bring the next message.
void striped_link::raise_if_hopeless() {
  if (streams_.breakage()) throw error(*streams_.breakage());
  if (std::ranges::any_of(streams_, [](const stream& each) { return !each.end_reason && !each.wire.has_header(); }))
    return;
  if (streams_.first().end_reason) throw error(*streams_.first().end_reason);
  raise(errc::connection_ended, "a connection ended with message {} still to come", received_);
}

bool striped_link::receive(std::byte* destination) {
  if (!current_->wire.receive(destination)) return false;
  consume();
  return true;
}

void striped_link::release() {
  current_->wire.release();
  consume();
}

void striped_link::consume() noexcept {
  current_ = nullptr;
  ++received_;
}

wakeup striped_link::prepare_sleep() {
  const bool reads = std::exchange(found_no_message_, false);
  wakeup wanted = streams_.prepare_sleep(reads, std::exchange(found_no_room_, false));
  wanted.now = std::exchange(has_read_ahead_, false) && reads;
  return wanted;
}

bool striped_link::is_delivered() {
  return !streams_.breakage() &&
         std::ranges::all_of(streams_, [](stream& each) { return !each.is_greeted || each.wire.is_delivered(); });
}

void striped_link::abandon() noexcept {
  for (stream& each : streams_) each.wire.abandon();
}

void striped_link::review(std::size_t message_size) {
  const time_point now = clock::now();
  if (now < next_review_) return;
  next_review_ = now + 10ms;
  monitor_.review(streams_, message_size, now);
  gauges_->round_trip = streams_.first().status.least_round_trip;
  if (const std::optional<sending_period> period = monitor_.end_period(streams_, now)) {
    gauges_->bytes_per_second = period->bytes_per_second;
    if (fixed_streams_ == 0) tuner_.note_period(*period, peers_wish_);
  }
  if (std::exchange(own_wish_, tuner_.wanted()) != tuner_.wanted()) adjust_streams();
}

}  // namespace rondo::detail
