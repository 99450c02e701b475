#include "net/tcp/stream_link.hpp"

#include "runtime/errors/raise.hpp"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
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

iovec to_iovec(std::span<const std::byte> bytes) {
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};  // NOLINT(*-const-cast): `sendmsg` only reads it.
}

std::size_t consume(std::span<const std::byte>& bytes, std::size_t at_most) {
  const std::size_t taken = std::min(bytes.size(), at_most);
  bytes = bytes.subspan(taken);
  return taken;
}

}  // namespace

stream_link::stream_link(descriptor connection)
    : connection_(std::move(connection)), inbox_(sizeof(header) + small_message) {}

// Closing with unread input would reset the connection, and drop what the kernel has yet to send.
stream_link::~stream_link() { discard_input(); }

void stream_link::detect_silence(std::chrono::milliseconds within) {
  // The kernel's clock restarts when data is first sent into the silence, so each of two waits gets under half.
  const int patience = static_cast<int>(std::clamp<std::int64_t>(within.count() / 20 * 9, 1, 3'600'000));
  const int idle_seconds = std::max(1, patience / 4000);
  const auto set = [this](int level, int option, int value) {
    ::setsockopt(connection_.get(), level, option, &value, sizeof value);  // A Unix socket refuses, and needs none.
  };
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, idle_seconds);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, patience);
}

bool stream_link::try_send_tagged(const label& head, std::span<const std::byte> payload, std::uint32_t tag) {
  if (!flush()) return false;
  // The kernel takes one buffer faster than two.
  const std::size_t copied = payload.size() <= outgoing_.payload.size() ? payload.size() : 0;
  outgoing_.head = {tag, {head, static_cast<std::uint32_t>(payload.size())}};
  std::copy_n(payload.begin(), copied, outgoing_.payload.begin());
  unsent_head_ = std::as_bytes(std::span(&outgoing_, 1)).first(sizeof(header) + copied);
  unsent_payload_ = payload.subspan(copied);
  flush();
  return true;
}

std::size_t stream_link::unfinished_sends() { return flush() ? 0 : 1; }

bool stream_link::flush() {
  if (send_error_ != 0) raise_system("sending", send_error_);
  if (is_flushed()) return true;

  std::array parts{to_iovec(unsent_head_),
                   to_iovec(unsent_payload_.first(std::min(unsent_payload_.size(), longest_write)))};
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const ssize_t sent = uninterrupted([&] {
    constexpr int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    return unsent_payload_.empty() ? ::send(connection_.get(), unsent_head_.data(), unsent_head_.size(), flags)
                                   : ::sendmsg(connection_.get(), &message, flags);
  });
  if (sent < 0 && errno == EAGAIN) return false;
  if (sent < 0) {
    send_error_ = errno;
    unsent_head_ = unsent_payload_ = {};
    raise_system("sending", send_error_);
  }
  consume(unsent_payload_, sent - consume(unsent_head_, sent));
  return is_flushed();
}

std::size_t stream_link::pad() noexcept {
  if (!is_flushed() || send_error_ != 0) return 0;
  std::array<std::byte, 32 << 10> bytes;  // NOLINT(*-member-init): it is filled at once.
  bytes.fill(padding);
  const ssize_t sent =
      uninterrupted([&] { return ::send(connection_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL); });
  if (sent < 0 && errno != EAGAIN) send_error_ = errno;
  return std::max<ssize_t>(sent, 0);
}

void stream_link::skip_padding() noexcept {
  while (begin_ < end_ && inbox_[begin_] == padding) ++begin_;
}

std::size_t stream_link::read_some(std::span<iovec> parts) {
  msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const ssize_t got = uninterrupted([&] {
    return parts.size() == 1 ? ::recv(connection_.get(), parts[0].iov_base, parts[0].iov_len, MSG_DONTWAIT)
                             : ::recvmsg(connection_.get(), &message, MSG_DONTWAIT);
  });
  if (got > 0) return got;
  // The kernel reports an error once, and a send may have taken it.
  if (got == 0 && send_error_ != 0) raise_system("receiving", send_error_);
  has_seen_end_ = got == 0;
  if (got == 0) raise(errc::connection_ended, "the connection ended");
  if (errno != EAGAIN) raise_system("receiving");
  return 0;
}

// Whether the inbox holds `wanted` bytes, in one piece.
bool stream_link::fill(std::size_t wanted, std::size_t read_ahead) {
  if (buffered() < wanted) {
    if (begin_ + wanted + read_ahead > inbox_.size() || begin_ == end_) {
      std::memmove(inbox_.data(), inbox_.data() + begin_, buffered());
      end_ -= std::exchange(begin_, 0);
      if (wanted + read_ahead > inbox_.size()) inbox_.resize(wanted + read_ahead);
    }
    iovec room{inbox_.data() + end_, wanted + read_ahead - buffered()};
    end_ += read_some({&room, 1});
  }
  starved_ = buffered() < wanted;
  return !starved_;
}

const envelope* stream_link::peek() {
  if (has_incoming_) return &incoming_.head;
  fill(sizeof(header), small_message);
  skip_padding();
  starved_ = buffered() < sizeof(header);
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
    std::array parts{iovec{destination + delivered_, missing}, iovec{inbox_.data(), sizeof(header)}};
    const std::size_t got = read_some(parts);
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
  if (!std::exchange(half_closed_, true)) ::shutdown(connection_.get(), SHUT_WR);
}

bool stream_link::drain() {
  end_sending();
  discard_input();
  tcp_info status{};
  socklen_t length = sizeof status;
  if (::getsockopt(connection_.get(), IPPROTO_TCP, TCP_INFO, &status, &length) != 0) return true;
  // The end of the stream counts as one byte, and nothing is lost with it.
  int unacknowledged = 0;
  return status.tcpi_state == TCP_CLOSE || ::ioctl(connection_.get(), SIOCOUTQ, &unacknowledged) != 0 ||
         unacknowledged <= 1;
}

void stream_link::discard_input() noexcept {
  // Bounded, since the peer may be sending as fast as this reads.
  for (int reads = 0; reads < 64; ++reads) {
    if (::recv(connection_.get(), inbox_.data(), inbox_.size(), MSG_DONTWAIT) <= 0) break;
  }
}

}  // namespace rondo::detail
