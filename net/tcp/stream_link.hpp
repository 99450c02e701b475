#pragma once

#include "net/link/link.hpp"
#include "runtime/os/descriptor.hpp"

#include <boost/endian/arithmetic.hpp>

#include <sys/uio.h>

#include <chrono>
#include <vector>

namespace rondo::detail {

/// A link over a connected stream socket. Each message is a header, then its payload.
class stream_link final : public link {
 public:
  struct header {
    /// For whoever combines several of these links. Its first byte must differ from `padding`.
    boost::endian::little_uint32_t tag;
    envelope head;
  };

  /// Any number of these may stand between two messages.
  static constexpr std::byte padding{0xff};

  explicit stream_link(descriptor connection);
  ~stream_link() override;

  /// Has the kernel end the connection if the peer's host is silent for about this long. It would also end one whose
  /// peer is alive but leaves a full window unread, so only links that send little may use it.
  void detect_silence(std::chrono::milliseconds within);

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

  int native_handle() const noexcept { return connection_.get(); }
  bool try_send_tagged(const label& head, std::span<const std::byte> payload, std::uint32_t tag);
  /// Sends some padding, if it is flushed, and returns how many bytes the kernel took.
  std::size_t pad() noexcept;
  /// That of the message that `peek` has found.
  std::uint32_t tag() const noexcept { return incoming_.tag; }
  /// Whether `peek` would find a message without reading.
  bool has_header() const noexcept { return has_incoming_ || buffered() >= sizeof(header); }
  /// Whether the kernel has taken all that was sent.
  bool is_flushed() const noexcept { return unsent_head_.empty() && unsent_payload_.empty(); }
  /// Whether the peer has ended its sending side in good order, so that nothing was lost.
  bool has_seen_end() const noexcept { return has_seen_end_; }
  /// The peer sees the end after what was sent. This end can still receive.
  void end_sending() noexcept;

 private:
  bool flush();
  std::size_t read_some(std::span<iovec> parts);
  bool fill(std::size_t wanted, std::size_t read_ahead);
  std::size_t buffered() const noexcept { return end_ - begin_; }
  void skip_padding() noexcept;
  void discard_input() noexcept;

  descriptor connection_;

  // The one message that the kernel has not taken whole.
  struct {
    header head;
    std::array<std::byte, 2048> payload;
  } outgoing_{};
  std::span<const std::byte> unsent_head_;
  std::span<const std::byte> unsent_payload_;
  int send_error_ = 0;

  std::vector<std::byte> inbox_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  header incoming_{};
  bool has_incoming_ = false;
  std::size_t delivered_ = 0;
  bool starved_ = false;
  bool half_closed_ = false;
  bool has_seen_end_ = false;
};

}  // namespace rondo::detail
