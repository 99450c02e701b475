#pragma once

#include "net/link/link.hpp"
#include "net/socket/tcp_status.hpp"

#include <boost/endian/arithmetic.hpp>

#include <vector>

namespace rondo::detail {

/// A link over a connected stream socket. Each message is a header, then its payload.
class stream_link final : public link {
 public:
  struct header {
    /// For whoever combines several of these links. Its first byte must differ from the two below.
    boost::endian::little_uint32_t tag;
    envelope head;
  };

  /// Any number of these may stand between two messages.
  static constexpr std::byte padding{0xff};
  /// The last byte of a stream that its sender has ended on purpose. A proxy can end one as tidily, but loses data.
  static constexpr std::byte end_mark{0xfe};

  explicit stream_link(byte_stream connection);
  ~stream_link() override;

  transport kind() const noexcept override { return transport::tcp; }
  bool try_send(const label& head, std::span<const std::byte> payload, lending /*mode*/) override {
    return try_send_tagged(head, payload, 0);
  }
  std::size_t unfinished_sends() override;
  const envelope* peek() override;
  bool receive(std::byte* destination) override;
  const std::byte* borrow() override;
  void release() override;
  wakeup prepare_sleep() override;
  std::array<int, 2> descriptors() const noexcept override { return {connection_.get(), -1}; }
  bool drain() override;
  link_health check_health(time_point now, clock::duration probe_after) override;
  bool is_delivered() override;
  void abandon() noexcept override { reset_on_close(connection_.get()); }

  int native_handle() const noexcept { return connection_.get(); }
  bool try_send_tagged(const label& head, std::span<const std::byte> payload, std::uint32_t tag);
  /// Sends `most` bytes of padding, or 32 KiB if that is less, and returns how many. It sends none unless it is
  /// flushed.
  std::size_t pad(std::size_t most = -1) noexcept;
  /// That of the message that `peek` has found.
  std::uint32_t tag() const noexcept { return incoming_.tag; }
  /// Whether `peek` would find a message without reading.
  bool has_header() const noexcept { return has_incoming_ || buffered() >= sizeof(header); }
  /// Whether reading would find something that the descriptor does not announce.
  bool has_input() const noexcept { return connection_.has_input(); }
  /// Whether the kernel has taken all that was sent.
  bool is_flushed() const noexcept { return unsent_head_.empty() && unsent_payload_.empty(); }
  /// Whether the peer has called `end_sending`, and all that it sent has been read.
  bool has_seen_end() const noexcept;
  /// The peer sees the end after what was sent. This end can still receive. Repeat it until it is flushed.
  void end_sending() noexcept;

 private:
  bool flush();
  void send_filler(std::span<const std::byte> bytes) noexcept;
  std::size_t read_some(std::span<std::byte> first, std::span<std::byte> second = {});
  bool fill(std::size_t wanted, std::size_t read_ahead);
  std::size_t buffered() const noexcept { return end_ - begin_; }
  void skip_padding() noexcept;
  void discard_input() noexcept;

  byte_stream connection_;

  // The one message that the kernel has not taken whole.
  struct {
    header head;
    std::array<std::byte, 2048> payload;
  } outgoing_{};
  std::span<const std::byte> unsent_head_;
  std::span<const std::byte> unsent_payload_;
  /// `unsent_head_` is padding or the end mark, and no message.
  bool sends_filler_ = false;
  int send_error_ = 0;

  std::vector<std::byte> inbox_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  header incoming_{};
  bool has_incoming_ = false;
  std::size_t delivered_ = 0;
  bool starved_ = false;
  bool has_marked_end_ = false;
  bool half_closed_ = false;

  tcp_status last_checked_;
  time_point answered_at_ = never;
};

}  // namespace rondo::detail
