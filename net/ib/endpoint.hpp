#pragma once

#include "net/ib/ports.hpp"
#include "net/link/link.hpp"
#include "runtime/os/mapping.hpp"
#include "runtime/verbs/queue_pair.hpp"

#include <limits>

namespace rondo::detail {

/// The sizes of a link. Both ends have the same first three; tests shrink the rest.
struct ib_shape {
  std::uint32_t largest_message = max_message_size;
  /// How many messages may be on their way, each way.
  std::uint32_t depth = 32;
  /// How many of the longest fit in the ring.
  std::uint32_t ring_messages = 4;
  std::uint32_t longest_write = std::numeric_limits<std::uint32_t>::max();
  std::uint32_t inline_bytes = 256;
  /// Credits see to it that a receive is always posted. With 0, a link fails if one is not.
  std::uint8_t retries_if_unready = 7;

  /// A small message is its envelope and its payload in one slot.
  static constexpr std::size_t slot = 1024;
  /// In the ring, a payload starts this far behind its envelope.
  static constexpr std::size_t ring_header = 64;

  static constexpr bool fits_slot(std::size_t payload) noexcept { return sizeof(envelope) + payload <= slot; }
  static constexpr std::size_t footprint(std::size_t payload) noexcept {
    return ring_header + ((payload + ring_header - 1) / ring_header * ring_header);
  }
  std::size_t longest_footprint() const noexcept { return footprint(std::max<std::size_t>(largest_message, slot)); }
  std::size_t ring() const noexcept { return ring_messages * longest_footprint(); }

  /// Where the message after one at `position` starts. Positions count on over laps, and a lap ends where the largest
  /// message would no longer fit, so both ends know the place of a message before its size.
  std::uint64_t after(std::uint64_t position, std::size_t payload) const noexcept {
    const std::size_t left = ring() - (position % ring()) - footprint(payload);
    return position + footprint(payload) + (left < longest_footprint() ? left : 0);
  }

  /// Each message, and each return of credit, takes a receive. A return frees one message at least.
  std::uint32_t receives() const noexcept { return 2 * depth; }
  /// The most work requests that one message takes.
  std::uint32_t requests_for_a_message() const noexcept { return 1 + ((longest_footprint() - 1) / longest_write) + 1; }
};

/// What one end tells the other.
struct ib_card {
  bool is_roce = false;
  bool needs_global_route = false;
  std::uint8_t mtu = 0;
  std::uint16_t lid = 0;
  /// The subnet's prefix, and the port's name in it.
  std::array<std::uint64_t, 2> gid{};
  std::uint32_t queue_pair = 0;
  std::uint32_t first_packet = 0;
  std::uint64_t ring_address = 0;
  std::uint32_t ring_key = 0;
  std::uint32_t largest_message = 0;
  std::uint32_t depth = 0;
  std::uint32_t longest_write = 0;

  static void fields(auto& self, auto& wire) {
    wire(self.is_roce, self.needs_global_route, self.mtu, self.lid, self.gid, self.queue_pair, self.first_packet,
         self.ring_address, self.ring_key, self.largest_message, self.depth, self.longest_write);
  }
};

/// By LID within an InfiniBand subnet, and otherwise by GID.
verbs::path path_between(const ib_card& own, const ib_card& peer, const ib_port& port, const options& settings);

/// What one end of a link holds: a queue pair, the memory that the peer writes to, and its likeness from which copies
/// are sent. Each is a ring followed by slots. The peer can reach no other memory.
class ib_endpoint {
 public:
  using queue_maker = std::function<std::shared_ptr<verbs::queue_pair>(verbs::queue_sizes)>;

  class pinned_block {
   public:
    pinned_block(const ib_port& port, std::size_t ring, std::size_t slots, verbs::memory_region::access allowed)
        : memory_(mapping::prefaulted(ring + (slots * ib_shape::slot))),
          region_(port.adapter, {memory_.data(), memory_.size()}, allowed),
          ring_(ring) {}

    std::byte* at(std::uint64_t position) const noexcept { return memory_.data() + (position % ring_); }
    std::byte* slot(std::size_t index) const noexcept { return memory_.data() + ring_ + (index * ib_shape::slot); }
    const verbs::memory_region& region() const noexcept { return region_; }

   private:
    mapping memory_;
    verbs::memory_region region_;
    std::size_t ring_;
  };

  ib_endpoint(ib_port port, ib_shape shape, const queue_maker& make_queues);

  void connect(const ib_card& peer, const options& settings);
  void post_receive(std::uint32_t slot);
  /// Writes a whole packet to the peer, which does not notice. Its completion proves the path.
  void post_probe();

  const ib_card& card() const noexcept { return own_; }
  const ib_card& peer() const noexcept { return peer_; }
  const ib_shape& shape() const noexcept { return shape_; }
  std::uint32_t send_queue_size() const noexcept { return send_queue_size_; }
  const pinned_block& inbound() const noexcept { return inbound_; }
  const pinned_block& outbound() const noexcept { return outbound_; }
  verbs::queue_pair& queues() const noexcept { return *queues_; }
  /// `rxe0 port 1, RoCE v2, GID 1 (::ffff:192.0.2.1), MTU 4096`.
  std::string describe() const;

  /// Set in the id of a receive, whose other bits are its slot.
  static constexpr std::uint64_t receive_mark = std::uint64_t{1} << 63U;

 private:
  ib_port port_;
  ib_shape shape_;
  std::uint32_t send_queue_size_;
  pinned_block inbound_;
  pinned_block outbound_;
  // After the memory, so that it ends first.
  std::shared_ptr<verbs::queue_pair> queues_;
  ib_card own_;
  ib_card peer_;
};

inline ibv_sge to_buffer(std::span<const std::byte> bytes, const verbs::memory_region& region) noexcept {
  return {reinterpret_cast<std::uintptr_t>(bytes.data()), static_cast<std::uint32_t>(bytes.size()), region.local_key()};
}

}  // namespace rondo::detail
