#include "collectives/cuda/outbound.hpp"

namespace rondo::detail {

bool outbound::try_send(const label& head, std::span<const std::byte> payload, lending mode, memory kind) {
  message next{{head, static_cast<std::uint32_t>(payload.size())}};
  if (payload.size() > longest_message_) next.notice = &fragments_notice;
  if (kind == memory::host || payload.empty()) {
    if (handed_over_ < messages_.size()) return false;
    if (next.notice != nullptr) {
      next.rest = payload;
    } else {
      if (!put_on_wire(head, payload, mode)) return false;
      next.ends_at = wire_messages_;
      ++handed_over_;
    }
  } else if (payload.size() >= smallest_slot_payload && peer_.is_mapped()) {
    std::byte* const slot = peer_.claim();
    if (slot == nullptr) return false;
    next.notice = &slot_notice;
    next.copied = shared_.copies_out.copy(slot, payload);
  } else {
    std::byte* const slot = pinned_.at(slots_filled_, payload.size());
    if (slot == nullptr || slots_filled_ - slots_emptied_ == slot_count) return false;
    ++slots_filled_;
    next.has_pinned_slot = true;
    next.rest = {slot, payload.size()};
    next.copied = shared_.copies_out.copy(slot, payload);
  }
  messages_.push_back(std::move(next));
  return true;
}

std::size_t outbound::unfinished_sends() {
  std::size_t on_the_wire = wire_.unfinished_sends();
  // Send until the link refuses a message, since only then does it ask to be woken when it has room.
  for (std::size_t sent = 0; handed_over_ < messages_.size(); sent += longest_message_) {
    // A long payload takes several polls, which the bell asks for.
    if (sent >= max_message_size) {
      shared_.bell->ring();
      break;
    }
    if (!hand_over(messages_[handed_over_])) break;
    on_the_wire = wire_.unfinished_sends();
  }
  // Sends from before this was made complete first.
  if (on_the_wire > wire_messages_) return on_the_wire - wire_messages_ + messages_.size();
  for (; handed_over_ > 0 && messages_.front().ends_at <= wire_messages_ - on_the_wire; --handed_over_) {
    if (messages_.front().has_pinned_slot) ++slots_emptied_;
    messages_.pop_front();
  }
  return messages_.size();
}

// Gives the wire one message: the notice, the payload or a fragment.
bool outbound::hand_over(message& next) {
  if (!next.copied.is_ready()) return false;
  if (next.notice != nullptr) {
    if (!put_on_wire(*next.notice, std::as_bytes(std::span(&next.head, 1)))) return false;
    next.notice = nullptr;
  } else {
    const std::size_t size = std::min(next.rest.size(), longest_message_);
    if (!put_on_wire(next.head.label, next.rest.first(size))) return false;
    next.rest = next.rest.subspan(size);
  }
  if (next.rest.empty()) {
    next.ends_at = wire_messages_;
    ++handed_over_;
  }
  return true;
}

bool outbound::put_on_wire(const label& head, std::span<const std::byte> payload, lending mode) {
  const bool is_taken = wire_.try_send(head, payload, mode);
  if (is_taken) ++wire_messages_;
  return is_taken;
}

}  // namespace rondo::detail
