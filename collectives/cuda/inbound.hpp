#pragma once

#include "collectives/cuda/outbound.hpp"

namespace rondo::detail {

/// The receiving side of a link for device memory. It puts each message where its reader can get at it, in a pinned
/// slot or one on the device, and keeps it there until the job that reads it is ready.
class inbound {
 public:
  inbound(link& wire, slot_exchange& peer, link_environment& shared) noexcept
      : wire_(wire), peer_(peer), shared_(shared), pinned_(shared.arrivals, shared.device.memory) {}

  // As those of `link`.
  const envelope* peek();
  const std::byte* borrow(memory kind);
  bool receive(std::byte* destination);
  void release();

 private:
  /// A message whose envelope the wire no longer has, or is about to give up.
  struct message {
    envelope head;
    /// Its slot on the device, or else null: then the payload is on the wire.
    const std::byte* on_device = nullptr;
    std::byte* staged = nullptr;
    stream_future staging;
    /// What has been taken off the wire, and the size of the message that is being taken.
    std::size_t received = 0;
    std::size_t fragment = 0;
  };

  const std::byte* stage();
  bool take_from_wire(std::byte* destination);

  link& wire_;
  slot_exchange& peer_;
  link_environment& shared_;
  pinned_slots pinned_;
  std::optional<message> current_;
  /// The last job to read each pinned slot.
  std::array<stream_future, slot_count> last_readers_;
  std::uint64_t slots_used_ = 0;
};

}  // namespace rondo::detail
