#include "net/ib/ib_receiver.hpp"

#include <algorithm>
#include <cstring>

namespace rondo::detail {
namespace {

void expect_of_peer(bool holds) {
  if (!holds) raise(errc::protocol_error, "a message on an RDMA link is malformed");
}

}  // namespace

ib_receiver::ib_receiver(std::span<const rail> rails, const ib_shape& shape, std::shared_ptr<ring_allocator> rings)
    : rails_(rails),
      shape_(shape),
      rings_(std::move(rings)),
      slots_(shape.receives() * ib_shape::slot, rails.first(1), pinned_block::access::local_write),
      arrivals_(shape.depth) {
  for (std::size_t rail_index = 0; rail_index < rails.size(); ++rail_index) {
    for (std::uint32_t slot = 0; slot < shape.receives(); ++slot) post_receive(rail_index, slot);
  }
}

void ib_receiver::post_receive(std::size_t rail_index, std::uint32_t slot) {
  if (is_stopped_) return;
  rails_[rail_index].queues().post_receive(slot,
                                           rail_index == 0 ? slots_.region().buffer(slots_.slot(slot)) : ibv_sge());
}

void ib_receiver::take_message(std::size_t rail_index, const ibv_wc& completion, immediate header) {
  const std::uint64_t number = received_ + ((header.number - received_) % immediate::numbers);
  const bool is_in_slot = header.kind == immediate::purpose::message_in_slot;
  expect_of_peer(number - consumed_ < shape_.depth && !arrival_of(number).header && (rail_index == 0 || !is_in_slot));
  const std::uint32_t slot = verbs::queue_pair::id_of(completion);
  arrival_of(number) = {header, slot, completion.byte_len};
  for (; received_ - consumed_ < shape_.depth && arrival_of(received_).header; ++received_)
    locate(arrival_of(received_));
  if (!is_in_slot) post_receive(rail_index, slot);
}

// A message's offset in the ring follows from the sizes of all before it.
void ib_receiver::locate(arrival& next) {
  envelope& head = next.content.head;
  if (next.header->kind == immediate::purpose::message_in_slot) {
    const std::byte* const start = slots_.slot(next.slot).data();
    std::memcpy(&head, start, sizeof head);
    expect_of_peer(next.bytes_in_slot == sizeof head + head.size);
    next.content.payload = start + sizeof head;
    return;
  }
  expect_of_peer(next.header->ring >= ring_in_use_ && next.header->ring < granted_.size());
  for (; ring_in_use_ < next.header->ring; ring_offset_ = 0) granted_[ring_in_use_++].reset();
  next.ring = granted_[ring_in_use_];
  const auto& [layout, memory] = *next.ring;
  const std::byte* const start = &memory.bytes()[ring_offset_];
  std::memcpy(&head, start, sizeof head);
  expect_of_peer(head.size <= layout.longest_message);
  next.content.payload = start + ring_layout::envelope_space;
  next.ring_space = layout.space_for(ring_offset_, head.size);
  ring_offset_ = (ring_offset_ + next.ring_space) % layout.size();
}

void ib_receiver::take_notice(std::size_t rail_index, const ibv_wc& completion, std::span<std::byte> contents) {
  expect_of_peer(rail_index == 0 && completion.byte_len == contents.size());
  const std::uint32_t slot = verbs::queue_pair::id_of(completion);
  std::ranges::copy(slots_.slot(slot).first(contents.size()), contents.begin());
  post_receive(rail_index, slot);
}

ring_grant ib_receiver::grant_ring(ring_layout wanted) {
  expect_of_peer(granted_.size() < immediate::rings && wanted.longest_message <= shape_.largest_message &&
                 wanted.messages >= ring_layout::fewest_messages &&
                 wanted.messages <= std::max(shape_.depth, ring_layout::fewest_messages));
  std::shared_ptr<const pinned_ring> made = rings_->allocate(wanted, rails_, pinned_block::access::remote_write);
  return made ? granted_.emplace_back(std::move(made))->memory.grant() : ring_grant();
}

void ib_receiver::pop() {
  const arrival spent = std::exchange(arrival_of(consumed_++), {});
  if (!spent.ring) return post_receive(0, spent.slot);
  unreported_ring_space_ += spent.ring_space;
  is_ring_credit_due_ |= ring_layout::fewest_messages * unreported_ring_space_ >= spent.ring->layout.size();
}

std::uint32_t ib_receiver::report_credit() noexcept {
  reported_ = consumed_;
  unreported_ring_space_ = 0;
  is_ring_credit_due_ = false;
  return static_cast<std::uint32_t>(consumed_);
}

}  // namespace rondo::detail
