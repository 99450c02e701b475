#include "collectives/messages/channel.hpp"

namespace rondo::detail {
namespace {

constexpr std::size_t most_queued_weight = std::size_t{64} << 10U;

// The peer can do without the others once this rank has closed.
constexpr bool carries_call(purpose kind) {
  return kind != purpose::credit && kind != purpose::closing && kind != purpose::question && kind != purpose::answer;
}

}  // namespace

void raise_stray(const channel& from) {
  throw link_fault{from.peer(), {errc::protocol_error, "a message fits no transfer"}};
}

channel::channel(int peer, shared_state& shared)
    : peer_(peer), shared_(shared), credit_(shared.settings, shared.backlog, shared.limits.in_flight_to(peer)) {}

bool channel::has_room() const noexcept { return queued_weight_ < most_queued_weight && !send_error_ && !end_; }

void channel::post(const message_header& head, std::span<const std::byte> payload, std::span<const std::byte> more) {
  ++sent_;
  if (send_error_ || end_) return;
  const std::size_t size = payload.size() + more.size();
  pooled_bytes storage = size == 0 ? pooled_bytes() : pooled_bytes(shared_.memory, size);
  std::ranges::copy(more, std::ranges::copy(payload, storage.data()).out);
  if (copies_.full()) copies_.set_capacity((2 * copies_.capacity()) + 4);
  copies_.push_back({{std::bit_cast<label>(head), static_cast<std::uint32_t>(size)}, std::move(storage), sent_});
  queued_weight_ += credit_account::weight_of(size);
  ++shared_.traffic;
}

void channel::say_closing() {
  if (!std::exchange(has_said_closing_, true)) post({.kind = purpose::closing});
}

void channel::hand_over_copies(link& to) {
  for (; handed_over_ < copies_.size(); ++handed_over_) {
    const copy& next = copies_[handed_over_];
    const std::span<const std::byte> payload(next.payload.data(), next.head.size);
    const bool is_accepted = carries_call(std::bit_cast<message_header>(next.head.label).kind)
                                 ? to.try_send(next.head.label, payload, lending::forbidden)
                                 : to.try_send_optional(next.head.label, payload);
    if (!is_accepted) return;
    queued_weight_ -= credit_account::weight_of(next.head.size);
  }
}

bool channel::try_send(const message_header& head, std::span<const std::byte> payload, lending mode, memory kind) try {
  if (send_error_ || end_ || handed_over_ < copies_.size()) return false;
  link* const to = open_link(kind);
  if (to == nullptr || !to->try_send(std::bit_cast<label>(head), payload, mode)) return false;
  ++sent_;
  ++shared_.traffic;
  return true;
} catch (const error& trouble) {
  send_error_ = trouble.failure();
  return false;
}

bool channel::flush() try {
  if (const std::optional<message_header> update = credit_.take_update()) post(*update);
  if (completed_ == sent_ || send_error_ || end_) return false;
  link* const to = open_link();
  if (to == nullptr) return false;
  const std::size_t queued_before = copies_.size() - handed_over_;
  hand_over_copies(*to);
  const std::size_t queued = copies_.size() - handed_over_;
  const std::uint64_t completed_before = std::exchange(completed_, sent_ - queued - to->unfinished_sends());
  for (; !copies_.empty() && copies_.front().number <= completed_; --handed_over_) copies_.pop_front();
  return queued != queued_before || completed_ != completed_before;
} catch (const error& trouble) {
  send_error_ = trouble.failure();
  return true;
}

// Takes the channel's own messages that come first, and returns the envelope behind them, or null.
const envelope* channel::peek() {
  link* const from = blaming(peer_, [&] { return open_link(); });
  for (;;) {
    const envelope* const next = from == nullptr ? nullptr : blaming(peer_, [&] { return from->peek(); });
    if (next == nullptr && send_error_) throw link_fault{peer_, *send_error_};
    if (next == nullptr) return nullptr;
    const auto head = std::bit_cast<message_header>(next->label);
    if (head.kind != purpose::credit && head.kind != purpose::closing) return next;
    if (borrow() == nullptr) return nullptr;
    release();
    if (head.kind == purpose::credit) credit_.on_update(head);
    is_peer_closing_ |= head.kind == purpose::closing;
    ++shared_.traffic;
  }
}

const std::byte* channel::borrow(memory kind) {
  return blaming(peer_, [&] { return open_link(kind)->borrow(); });
}

bool channel::receive(std::byte* destination) {
  return blaming(peer_, [&] { return open_link()->receive(destination); });
}

void channel::release() {
  blaming(peer_, [&] { open_link()->release(); });
}

}  // namespace rondo::detail
