#pragma once

#include "runtime/verbs/completion_queue.hpp"

#include <atomic>
#include <optional>

namespace rondo::detail::verbs {

struct queue_sizes {
  std::uint32_t sends;
  std::uint32_t receives;
  /// An adapter that cannot do this much gets less.
  std::uint32_t inline_bytes;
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

/// A reliable connected queue pair, and the completion queue that has room for all its work requests. Each request
/// has one buffer at most. Once it is destroyed, the adapter touches no memory on its behalf or its peer's.
/// One other thread at a time may call `fail`.
class queue_pair {
 public:
  queue_pair(std::shared_ptr<device> adapter, int port, queue_sizes sizes);

  /// Receives may be posted before this, and sends after it.
  void connect(const path& to);

  void post(ibv_send_wr& request);
  void post_receive(std::uint64_t id, ibv_sge buffer);

  /// Flushes all requests, which wakes whoever sleeps on the queue, and leaves `cause` to explain that.
  void fail(std::string cause);
  /// What `fail` was told. An adapter that is dead flushes nothing, so there may be no completion to `diagnose`.
  std::optional<failure> reported_failure() const;
  /// Names the device, the status and what else is known.
  failure diagnose(const ibv_wc& failed, std::string_view request) const;

  completion_queue& completions() noexcept { return completions_; }
  const std::shared_ptr<device>& adapter() const noexcept { return adapter_; }
  int port() const noexcept { return port_; }
  std::uint32_t inline_bytes() const noexcept { return inline_bytes_; }
  ibv_qp* get() const noexcept { return pair_.get(); }

 private:
  void modify(ibv_qp_attr changes, int fields, std::string_view action);

  std::shared_ptr<device> adapter_;
  int port_;
  std::uint32_t inline_bytes_;
  completion_queue completions_;
  handle<ibv_qp> pair_;
  /// Written once, before `has_cause_`.
  std::string cause_;
  std::atomic<bool> has_cause_ = false;
};

}  // namespace rondo::detail::verbs
