#include "net/tcp/stream_link.hpp"

#include "runtime/errors/raise.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

namespace rondo::detail {
namespace {

// Reading this far past a header gets a small message in one system call, and costs a large one a short copy.
constexpr std::size_t small_message = 4096;

// Just under two of the kernel's largest packets. The peer starts on them sooner, and no call holds the thread for
// long.
constexpr std::size_t longest_write = 130'900;

constexpr auto padding_bytes = [] {
  std::array<std::byte, 32 << 10> bytes{};
  bytes.fill(stream_link::padding);
  return bytes;
}();

std::size_t consume(std::span<const std::byte>& bytes, std::size_t at_most) {
  const std::size_t taken = std::min(bytes.size(), at_most);
  bytes = bytes.subspan(taken);
  return taken;
}

}  // namespace

stream_link::stream_link(byte_stream connection)
    : connection_(std::move(connection)), inbox_(sizeof(header) + small_message) {}

// Closing with unread input would reset the connection, and drop what the kernel has yet to send.
stream_link::~stream_link() { discard_input(); }

bool stream_link::try_send_tagged(const label& head, std::span<const std::byte> payload, std::uint32_t tag) {
  if (!flush()) return false;
  // The kernel takes one buffer faster than two.
  const std::size_t copied = payload.size() <= outgoing_.payload.size() ? payload.size() : 0;
  outgoing_.head = {tag, {head, static_cast<std::uint32_t>(payload.size())}};
  std::copy_n(payload.begin(), copied, outgoing_.payload.begin());
  unsent_head_ = std::as_bytes(std::span(&outgoing_, 1)).first(sizeof(header) + copied);
  unsent_payload_ = payload.subspan(copied);
  sends_filler_ = false;
  flush();
  return true;
}

std::size_t stream_link::unfinished_sends() { return flush() || sends_filler_ ? 0 : 1; }

bool stream_link::flush() {
  if (!is_flushed()) {
    const moved_bytes sent =
        connection_.send(unsent_head_, unsent_payload_.first(std::min(unsent_payload_.size(), longest_write)));
    consume(unsent_payload_, sent.count - consume(unsent_head_, sent.count));
    send_error_ = sent.problem;
  }
  if (send_error_ == 0) return is_flushed();
  unsent_head_ = unsent_payload_ = {};
  raise_transfer("sending", send_error_);
}

// The next message reports an error.
void stream_link::send_filler(std::span<const std::byte> bytes) noexcept {
  const moved_bytes sent = connection_.send(bytes);
  send_error_ = sent.problem;
  sends_filler_ = true;
  if (send_error_ == 0) unsent_head_ = bytes.subspan(sent.count);
}

std::size_t stream_link::pad(std::size_t most) noexcept {
  if (!is_flushed() || send_error_ != 0 || has_marked_end_) return 0;
  const std::size_t size = std::min(most, padding_bytes.size());
  send_filler(std::span(padding_bytes).first(size));
  return size;
}

void stream_link::skip_padding() noexcept {
  while (begin_ < end_ && inbox_[begin_] == padding) ++begin_;
}

std::size_t stream_link::read_some(std::span<std::byte> first, std::span<std::byte> second) {
  const moved_bytes got = connection_.receive(first, second);
  if (got.problem == 0) return got.count;
  if (connection_.has_ended()) raise(errc::connection_ended, "the connection ended");
  raise_transfer("receiving", got.problem);
}

bool stream_link::has_seen_end() const noexcept {
  return connection_.has_ended() && !has_incoming_ && buffered() == 1 && inbox_[begin_] == end_mark;
}

// Whether the inbox holds `wanted` bytes, in one piece.
bool stream_link::fill(std::size_t wanted, std::size_t read_ahead) {
  if (buffered() < wanted) {
    if (begin_ + wanted + read_ahead > inbox_.size() || begin_ == end_) {
      std::memmove(inbox_.data(), inbox_.data() + begin_, buffered());
      end_ -= std::exchange(begin_, 0);
      if (wanted + read_ahead > inbox_.size()) inbox_.resize(wanted + read_ahead);
    }
    end_ += read_some({inbox_.data() + end_, wanted + read_ahead - buffered()});
  }
  starved_ = buffered() < wanted;
  return !starved_;
}

const envelope* stream_link::peek() {
  if (has_incoming_) return &incoming_.head;
  // If what was read was padding, there may be more.
  do {
    fill(sizeof(header), small_message);
    skip_padding();
  } while (!starved_ && buffered() < sizeof(header));
  if (starved_) return nullptr;
  std::memcpy(&incoming_, inbox_.data() + begin_, sizeof(header));
  if (incoming_.head.size > max_message_size)
    raise(errc::protocol_error, "a message claims {} bytes", incoming_.head.size);
  begin_ += sizeof(header);
  has_incoming_ = true;
  return &incoming_.head;
}

bool stream_link::receive(std::byte* destination) {
  const std::size_t at_hand = std::min(buffered(), incoming_.head.size - delivered_);
  std::copy_n(inbox_.data() + begin_, at_hand, destination + delivered_);
  begin_ += at_hand;
  delivered_ += at_hand;

  if (const std::size_t missing = incoming_.head.size - delivered_; missing > 0) {
    // The rest goes straight to its place, and the next header comes with it.
    const std::size_t got = read_some({destination + delivered_, missing}, {inbox_.data(), sizeof(header)});
    delivered_ += std::min(got, missing);
    begin_ = 0;
    end_ = got - std::min(got, missing);
  }
  starved_ = delivered_ < incoming_.head.size;
  if (starved_) return false;
  delivered_ = 0;
  has_incoming_ = false;
  skip_padding();
  return true;
}

const std::byte* stream_link::borrow() {
  return fill(incoming_.head.size, sizeof(header)) ? inbox_.data() + begin_ : nullptr;
}

void stream_link::release() {
  begin_ += incoming_.head.size;
  has_incoming_ = false;
  skip_padding();
}

wakeup stream_link::prepare_sleep() {
  wakeup wanted;
  if (std::exchange(starved_, false)) wanted.readable[0] = connection_.get();
  if (!is_flushed()) wanted.writable = connection_.get();
  return wanted;
}

void stream_link::end_sending() noexcept {
  if (!is_flushed()) {
    unsent_head_ = unsent_head_.subspan(sends_filler_ ? connection_.send(unsent_head_).count : 0);
  } else if (!std::exchange(has_marked_end_, true)) {
    send_filler({&end_mark, 1});
  }
  if (has_marked_end_ && is_flushed() && !std::exchange(half_closed_, true)) ::shutdown(connection_.get(), SHUT_WR);
}

bool stream_link::drain() {
  end_sending();
  discard_input();
  return is_delivered() || tcp_status::of(connection_.get()).is_closed;
}

bool stream_link::is_delivered() {
  int unacknowledged = 0;
  ::ioctl(connection_.get(), SIOCOUTQ, &unacknowledged);
  // The end of the stream counts as one byte, and nothing is lost with it or with its mark.
  return is_flushed() && unacknowledged <= (half_closed_ ? 2 : 0);
}

link_health stream_link::check_health(time_point now, clock::duration probe_after) {
  const tcp_status status = tcp_status::of(connection_.get());
  const tcp_status before = std::exchange(last_checked_, status);
  // Probes of a closed window become ever rarer, so there only one that goes unanswered counts as silence.
  const bool is_held_back = status.bytes_unsent > 0 && status.probes_unanswered == 0;
  // While data waits from one check to the next, only its acknowledgement counts: the peer's own probes may get
  // through where large packets do not.
  const bool has_answered = status.packets_unacknowledged > 0 && before.packets_unacknowledged > 0
                                ? status.bytes_acknowledged != before.bytes_acknowledged
                                : status.packets_received != before.packets_received || is_held_back;
  answered_at_ = has_answered ? now : std::min(answered_at_, now);
  // The kernel probes once a second at most.
  if (now - answered_at_ >= probe_after && is_delivered()) pad(1);

  using enum link_health::ending;
  const bool has_ended = status.is_half_closed || connection_.has_ended();
  return {now - answered_at_, has_ended ? orderly : status.is_closed ? abrupt : none};
}

void stream_link::discard_input() noexcept {
  // Bounded, since the peer may be sending as fast as this reads.
  for (int reads = 0; reads < 64; ++reads) {
    if (recv_some(connection_.get(), inbox_).count == 0) break;
  }
}

}  // namespace rondo::detail
