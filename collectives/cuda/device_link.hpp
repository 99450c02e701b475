#pragma once

#include "collectives/cuda/inbound.hpp"

namespace rondo::detail {

/// A link that takes both kinds of memory, in one order.
class device_link {
 public:
  device_link(link_id id, link& wire, link_environment& shared)
      : wire_(wire),
        exchange_({id.peer, id.lane == lane::collective ? lane::collective_slots : lane::point_to_point_slots}, shared),
        out_(wire, shared.largest.message.longest_to(id.peer), exchange_, shared),
        in_(wire, exchange_, shared) {}

  link& view(memory kind) noexcept { return kind == memory::host ? for_host_ : for_device_; }
  bool poll() { return exchange_.poll(); }

 private:
  class side final : public link {
   public:
    side(device_link& whole, memory kind) noexcept : whole_(whole), kind_(kind) {}

    bool try_send(const label& head, std::span<const std::byte> payload, lending mode) override {
      return whole_.out_.try_send(head, payload, mode, kind_);
    }
    std::size_t unfinished_sends() override { return whole_.out_.unfinished_sends(); }
    const envelope* peek() override { return whole_.in_.peek(); }
    bool receive(std::byte* destination) override { return whole_.in_.receive(destination); }
    const std::byte* borrow() override { return whole_.in_.borrow(kind_); }
    void release() override { whole_.in_.release(); }

    transport kind() const noexcept override { return whole_.wire_.kind(); }
    wakeup prepare_sleep() override { return whole_.wire_.prepare_sleep(); }
    std::array<int, 2> descriptors() const noexcept override { return whole_.wire_.descriptors(); }
    bool drain() override { return whole_.wire_.drain(); }

   private:
    device_link& whole_;
    memory kind_;
  };

  link& wire_;
  slot_exchange exchange_;
  outbound out_;
  inbound in_;
  side for_host_{*this, memory::host};
  side for_device_{*this, memory::device};
};

}  // namespace rondo::detail
