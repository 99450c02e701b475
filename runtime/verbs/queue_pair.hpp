#pragma once

#include "runtime/verbs/completion_queue.hpp"

namespace rondo::detail::verbs {

struct queue_setup {
  int port;
  std::uint16_t pkey_index;
  std::uint32_t sends;
  std::uint32_t receives;
  /// An adapter that cannot do this much gets less.
  std::uint32_t inline_bytes = 0;
};

/// The way to the other end of a connection.
struct path {
  ibv_ah_attr address;
  ibv_mtu mtu;
  std::uint32_t queue_pair;
  std::uint32_t first_packet_in;
  std::uint32_t first_packet_out;
  std::uint8_t timeout;
  /// How often to try again when the peer has no receive posted. 7 is for ever.
  std::uint8_t retries_if_unready;
};

/// A reliable connected queue pair. Each request has one buffer at most. Once it is destroyed, the adapter touches no
/// memory on its behalf or its peer's. Any thread may call `fail`.
class queue_pair {
 public:
  queue_pair(std::shared_ptr<completion_queue> completions, queue_setup setup);

  /// Receives may be posted before this, and sends after it. On RoCE it blocks, for up to a second, while the kernel
  /// looks for the next hop's Ethernet address. False if that took too long; it may then be called again.
  bool try_connect(const path& to);

  /// Posts them all with one call. Each `wr_id` is an id below 2^31.
  void post(std::span<ibv_send_wr> requests);
  /// A write with immediate data needs no buffer.
  void post_receive(std::uint32_t id, ibv_sge buffer = {});

  /// The completions since the last call. They are valid until the next.
  std::span<const ibv_wc> poll() { return inbox_.take(); }
  /// The opcode cannot tell: that of a failed completion is undefined.
  static bool is_receive(const ibv_wc& completion) noexcept { return (completion.wr_id & receive_mark) != 0; }
  static std::uint32_t id_of(const ibv_wc& completion) noexcept { return completion.wr_id & id_mask; }
  static constexpr std::uint32_t id_mask = 0x7fff'ffff;

  /// Flushes all requests, and acknowledges nothing more.
  void stop() noexcept;
  /// The same, leaving `cause` to explain it.
  void fail(std::string_view cause);
  /// What `fail` was told. An adapter that is dead flushes nothing, so there may be no completion to `diagnose`.
  std::optional<failure> reported_failure() const;
  /// `down`, say, if its port is known not to be active.
  std::optional<std::string_view> port_trouble() const noexcept;
  /// Names the device, the status and what else is known.
  failure diagnose(const ibv_wc& failed, std::string_view request) const;

  const std::shared_ptr<device>& adapter() const noexcept { return inbox_.shared().adapter(); }
  int port() const noexcept { return port_; }
  /// `rxe0 port 1`.
  std::string name() const;
  std::uint32_t inline_bytes() const noexcept { return inline_bytes_; }
  ibv_qp* get() const noexcept { return pair_.get(); }
  const completion_queue::inbox& inbox() const noexcept { return inbox_; }

 private:
  static constexpr std::uint32_t receive_mark = ~id_mask;

  int modify(ibv_qp_attr changes, int fields) noexcept;

  int port_;
  std::uint32_t inline_bytes_;
  completion_queue::inbox inbox_;
  handle<ibv_qp> pair_;
  /// Written once, before `has_cause_`.
  std::string cause_;
  std::once_flag cause_is_written_;
  std::atomic<bool> has_cause_ = false;
};

}  // namespace rondo::detail::verbs
