#pragma once

#include "net/shm/adaptive_copy.hpp"
#include "net/shm/block_exchange.hpp"
#include "net/shm/layout.hpp"
#include "net/shm/segment.hpp"

namespace rondo::detail {

/// A link through shared memory. Its Unix socket carries segments, wakes a peer that sleeps, and shows when the peer is
/// gone. That is its only descriptor.
class shm_link final : public link {
 public:
  /// For messages of up to `largest_message` bytes. The end that dials makes it, and passes it to the other.
  static descriptor create_memory(std::size_t largest_message);

  shm_link(descriptor connection, const descriptor& memory, bool dialled,
           std::shared_ptr<const segment_registry> segments);
  ~shm_link() override;

  transport kind() const noexcept override { return transport::shm; }
  bool try_send(const label& head, std::span<const std::byte> payload, lending mode) override;
  std::size_t unfinished_sends() override;
  const envelope* peek() override;
  bool receive(std::byte* destination) override;
  const std::byte* borrow() override { return payload_; }
  void release() override;
  wakeup prepare_sleep() override;
  std::array<int, 2> descriptors() const noexcept override { return {connection_.get(), -1}; }
  bool drain() override { return true; }

 private:
  std::optional<shm::cell::location> lend(std::span<const std::byte> payload);
  std::optional<shm::cell::location> copy_to_block(std::span<const std::byte> payload);
  bool has_free_cell();
  bool refuse_send();
  bool refresh_consumed();
  void read_ahead() const noexcept;
  const std::byte* locate(shm::cell::location where);
  void read_socket();
  void wake_peer(std::uint32_t reason);
  void wait_for(std::uint32_t reason);
  bool peer_is_gone() const noexcept;
  bool has_come(std::uint32_t reasons) const noexcept;

  descriptor connection_;
  mapping memory_;
  std::span<std::byte> blocks_;
  shm::channel* out_;
  shm::channel* in_;
  block_exchange exchange_;

  std::uint32_t sent_ = 0;
  std::uint32_t completed_ = 0;
  std::uint32_t peer_consumed_ = 0;
  /// `peer_consumed_` has changed since `prepare_sleep`, perhaps in another call than the one that waits for it.
  bool has_peer_advanced_ = false;
  /// For each cell, whether its payload was lent.
  std::array<bool, shm::channel::cell_count> was_lent_{};
  adaptive_copy copy_out_;

  std::uint32_t received_ = 0;
  /// How many messages were there at the first look, since the last that was not and the last send.
  std::uint32_t found_in_a_row_ = 0;
  envelope incoming_{};
  const std::byte* payload_ = nullptr;
  /// Empty if the payload is in its cell.
  std::optional<shm::cell::location> payload_location_;

  std::uint32_t waiting_for_ = 0;
  bool hung_up_ = false;

  std::shared_ptr<const segment_registry> segments_;
  std::map<std::uint64_t, std::weak_ptr<segment>> exported_;
  std::map<std::uint64_t, mapping> imported_;
};

}  // namespace rondo::detail
