#pragma once

#include "net/ib/framing.hpp"
#include "net/ib/ports.hpp"
#include "runtime/verbs/queue_pair.hpp"

#include <boost/asio/awaitable.hpp>

namespace rondo::detail {

/// What one end of a rail tells the other.
struct rail_address {
  std::uint32_t queue_pair = 0;
  std::uint32_t first_packet = 0;
};

/// An address in the peer's memory.
struct remote_buffer {
  std::uint64_t address;
  std::uint32_t key;
};

/// A queue pair between one port of each end, and the count of its work requests.
class rail {
 public:
  rail(std::shared_ptr<verbs::queue_pair> queues, ib_port own, port_address peer, const ib_shape& shape);

  rail_address address() const noexcept { return {queues_->get()->qp_num, first_packet_}; }
  /// Tries again while the kernel is slow to find the next hop: at least once, and for about `patience`.
  boost::asio::awaitable<void> connect(rail_address peer, const options& settings, clock::duration patience);

  /// Plain writes, which adaptive routing may spread over a fabric's paths. The next `announce` posts them.
  void write(std::span<const std::byte> bytes, const verbs::memory_region& region, remote_buffer target);
  /// An empty write, whose completion at the peer shows that all before it have landed.
  void announce(immediate header, remote_buffer target);
  /// Unless `is_inline`, the bytes must be pinned, and stay as they are until they are acknowledged.
  void send(ibv_sge bytes, immediate header);
  bool is_inline(std::size_t bytes) const noexcept { return bytes <= queues_->inline_bytes(); }

  /// For each completion of a send that has succeeded.
  void retire(const ibv_wc& completion) noexcept;
  std::uint64_t posted() const noexcept { return posted_; }
  /// How many of those the peer's adapter has acknowledged.
  std::uint64_t retired() const noexcept { return retired_; }
  std::size_t free_requests() const noexcept { return capacity_ - (posted_ - retired_); }

  verbs::queue_pair& queues() const noexcept { return *queues_; }
  /// `rxe0 port 1, RoCE v2, GID 1 (::ffff:192.0.2.1), MTU 4096`.
  std::string describe() const;
  /// `rxe0 port 1 to rxe1 port 1`.
  std::string name() const { return own_.address.name() + " to " + peer_.name(); }

 private:
  ibv_send_wr& add_request(ibv_wr_opcode verb, ibv_sge bytes);
  void post_with(immediate header);

  std::shared_ptr<verbs::queue_pair> queues_;
  ib_port own_;
  port_address peer_;
  std::uint32_t first_packet_;
  std::uint32_t capacity_;
  std::uint32_t longest_write_;
  std::uint8_t retries_if_unready_;
  std::uint64_t posted_ = 0;
  std::uint64_t retired_ = 0;
  /// Those of the message that is being put together.
  std::vector<ibv_send_wr> requests_;
  std::vector<ibv_sge> buffers_;
};

/// By LID within an InfiniBand subnet, and otherwise by GID.
ibv_ah_attr route_between(const ib_port& own, const port_address& peer, const options& settings);

/// Throws `protocol_error` if the receive's completion has none.
immediate immediate_of(const ibv_wc& completion);

}  // namespace rondo::detail
