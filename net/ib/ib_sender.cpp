#include "net/ib/ib_sender.hpp"

#include "runtime/os/copy.hpp"

#include <algorithm>
#include <cstring>

namespace rondo::detail {
namespace {

constexpr std::size_t slots_for_messages = 8;
constexpr std::size_t slot_for_request = slots_for_messages;
constexpr std::size_t slot_for_grant = slots_for_messages + 1;

// Each new ring costs a round trip, so they grow in few steps. The first takes any send that is eager by default.
std::uint32_t longest_message_for(std::size_t payload, const ib_shape& shape) {
  std::uint32_t longest = 8192;
  while (longest < payload) longest *= 4;
  return std::min(longest, shape.largest_message);
}

}  // namespace

ib_sender::ib_sender(std::span<rail> rails, ib_receiver& receiver, setup given)
    : rails_(rails),
      receiver_(receiver),
      setup_(std::move(given)),
      slots_((slot_for_grant + 1) * ib_shape::slot, rails.first(1), pinned_block::access::local_read),
      records_(setup_.shape.depth) {}

bool ib_sender::try_send(const envelope& head, std::span<const std::byte> payload) {
  if (sent_ - freed_ >= setup_.shape.depth) return false;
  const bool is_sent =
      ib_shape::fits_slot(payload.size()) ? try_send_to_slot(head, payload) : try_write_to_ring(head, payload);
  if (is_sent) ++sent_;
  return is_sent;
}

bool ib_sender::try_send_to_slot(const envelope& head, std::span<const std::byte> payload) {
  rail& first = rails_[0];
  const std::size_t size = sizeof head + payload.size();
  const bool is_inline = first.is_inline(size);
  if (first.free_requests() <= ib_shape::spare_requests || (!is_inline && sent_ - completed_ >= slots_for_messages))
    return false;
  std::array<std::byte, ib_shape::slot> unpinned;  // NOLINT(*-member-init): this is the hot path.
  const std::span<std::byte> copy = is_inline ? unpinned : slots_.slot(sent_ % slots_for_messages);
  std::memcpy(copy.data(), &head, sizeof head);
  std::ranges::copy(payload, copy.begin() + sizeof head);
  first.send(slots_.region().buffer(copy.first(size)), announcement(immediate::purpose::message_in_slot));
  record_of(sent_) = {0, first.posted()};
  return true;
}

bool ib_sender::ring_fits(std::size_t payload) const noexcept {
  return ring_.mirror && payload <= ring_.mirror->layout.longest_message;
}

bool ib_sender::has_ring_space_for(std::size_t payload) const noexcept {
  if (!ring_fits(payload)) return false;
  const ring_layout& layout = ring_.mirror->layout;
  return ring_space_used_ + layout.space_for(ring_offset_, payload) <= layout.size();
}

bool ib_sender::try_write_to_ring(const envelope& head, std::span<const std::byte> payload) {
  const std::size_t index = next_rail_;
  rail& chosen = rails_[index];
  if (!has_ring_space_for(payload.size()) ||
      chosen.free_requests() < setup_.shape.requests_for_a_message() + ib_shape::spare_requests) {
    return false;
  }
  const auto& [layout, mirror] = *ring_.mirror;
  sent_message& record = record_of(sent_);
  record = {index, 0, layout.space_for(ring_offset_, payload.size()), ring_.mirror, setup_.registered->find(payload)};
  const verbs::memory_region* const source =
      record.source ? record.source->pinned_on(chosen.queues().adapter(), setup_.log) : nullptr;

  const remote_buffer target{ring_.grant.address + ring_offset_, ring_.grant.keys[index]};
  const std::span<std::byte> copy = mirror.bytes().subspan(ring_offset_, ring_layout::envelope_space + payload.size());
  std::memcpy(copy.data(), &head, sizeof head);
  if (source != nullptr) {
    chosen.write(copy.first(sizeof head), mirror.region(index), target);
    chosen.write(payload, *source, {target.address + ring_layout::envelope_space, target.key});
  } else {
    copy_bytes(copy.data() + ring_layout::envelope_space, payload.data(), payload.size());
    chosen.write(copy, mirror.region(index), target);
  }
  chosen.announce(announcement(immediate::purpose::message_in_ring), target);

  record.last_request = chosen.posted();
  ring_space_used_ += record.ring_space;
  ring_offset_ = (ring_offset_ + record.ring_space) % layout.size();
  next_rail_ = (index + 1) % rails_.size();
  return true;
}

void ib_sender::ask_for_room(std::size_t payload) {
  if (ib_shape::fits_slot(payload) || has_ring_space_for(payload) || requested_mirror_ || !has_room_for_notice())
    return;
  const ib_shape& shape = setup_.shape;
  ring_layout wanted{longest_message_for(payload, shape), ring_layout::fewest_messages};
  if (ring_fits(payload)) {
    wanted.longest_message = ring_.mirror->layout.longest_message;
    wanted.messages = std::min<std::uint64_t>(shape.in_flight / wanted.longest_message, shape.depth);
    if (!std::exchange(may_deepen_ring_, false) || wanted.messages <= ring_.mirror->layout.messages) return;
  }
  requested_mirror_ = setup_.rings->allocate(wanted, rails_, pinned_block::access::local_read);
  if (requested_mirror_)
    send_notice(immediate::purpose::ring_request, std::as_bytes(std::span(&wanted, 1)), slot_for_request);
}

void ib_sender::take_grant(const ring_grant& granted) {
  std::shared_ptr<const pinned_ring> mirror = std::exchange(requested_mirror_, nullptr);
  if (!mirror || (granted.address == 0 && mirror->layout.is_minimal()))
    raise(errc::protocol_error, "the peer's answer fits no request for a ring");
  if (granted.address == 0) return;
  may_deepen_ring_ = mirror->layout.is_minimal();
  ring_ = {std::move(mirror), granted, rings_granted_++};
  ring_offset_ = ring_space_used_ = 0;
  for (sent_message& each : records_) each.ring_space = 0;
}

void ib_sender::add_credit(std::uint32_t credit) {
  const std::uint64_t gain = (credit - credited_) % immediate::credits;
  if (gain > immediate::credits / 2) return;  // Later credit has come first, over another rail.
  if (gain > sent_ - credited_) raise(errc::protocol_error, "the peer has consumed more than was sent");
  credited_ += gain;
  free_records();
}

void ib_sender::send_grant(const ring_grant& granted) {
  send_notice(immediate::purpose::ring_grant, std::as_bytes(std::span(&granted, 1)), slot_for_grant);
}

void ib_sender::send_credit() { rails_[0].send({}, announcement(immediate::purpose::credit)); }

void ib_sender::send_notice(immediate::purpose kind, std::span<const std::byte> contents, std::size_t slot) {
  std::ranges::copy(contents, slots_.slot(slot).begin());
  rails_[0].send(slots_.region().buffer(slots_.slot(slot).first(contents.size())), announcement(kind));
}

immediate ib_sender::announcement(immediate::purpose kind) noexcept {
  return {kind, static_cast<std::uint32_t>(sent_), receiver_.report_credit(), ring_.number};
}

// A range that its owner has dropped is unpinned here, before the owner learns that it may free the memory.
void ib_sender::complete_sends(std::uint64_t known) noexcept {
  for (; completed_ < sent_; ++completed_) {
    sent_message& next = record_of(completed_);
    if (completed_ >= known && next.last_request > rails_[next.rail_index].retired()) break;
    next.source.reset();
    next.mirror.reset();
  }
  free_records();
}

// Space is free once the peer has read its ring there, and the adapter has done with our copy.
void ib_sender::free_records() noexcept {
  for (; freed_ < std::min(completed_, credited_); ++freed_) ring_space_used_ -= record_of(freed_).ring_space;
}

}  // namespace rondo::detail
