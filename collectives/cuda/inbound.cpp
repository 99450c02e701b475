#include "collectives/cuda/inbound.hpp"

#include <cstring>

namespace rondo::detail {

const envelope* inbound::peek() {
  if (current_) return &current_->head;
  const envelope* const head = wire_.peek();
  if (head == nullptr || (head->label != slot_notice && head->label != fragments_notice)) return head;

  const bool is_in_slot = head->label == slot_notice;
  envelope meant{};
  if (head->size != sizeof meant) raise(errc::protocol_error, "a notice of device memory has {} bytes", head->size);
  const std::byte* const notice = wire_.borrow();
  if (notice == nullptr) return nullptr;
  std::memcpy(&meant, notice, sizeof meant);
  wire_.release();
  if (meant.size > shared_.largest.payload) raise(errc::protocol_error, "a notice claims {} bytes", meant.size);
  current_ = {meant, is_in_slot ? peer_.take_filled() : nullptr};
  return &current_->head;
}

const std::byte* inbound::borrow(memory kind) {
  if (!current_) {
    const envelope& head = *wire_.peek();
    if (kind == memory::host || head.size == 0) return wire_.borrow();
    current_ = {.head = head, .fragment = head.size};
  }
  if (kind == memory::device) {
    if (current_->on_device != nullptr) return current_->on_device;
    if (current_->head.size >= smallest_slot_payload && wire_.kind() == transport::shm) peer_.offer();
  }
  return stage();
}

bool inbound::receive(std::byte* destination) {
  if (!current_) return wire_.receive(destination);
  if (current_->on_device == nullptr && current_->staged == nullptr) {
    if (!take_from_wire(destination)) return false;
  } else {
    const std::byte* const payload = stage();
    if (payload == nullptr) return false;
    std::memcpy(destination, payload, current_->head.size);
  }
  release();
  return true;
}

void inbound::release() {
  if (!current_) return wire_.release();
  if (current_->on_device != nullptr) peer_.give_back(shared_.arrivals.latest());
  if (current_->staged != nullptr) last_readers_.at(slots_used_++ % slot_count) = shared_.arrivals.latest();
  current_.reset();
}

// The payload in a pinned slot, or null until it is there. One on the device is staged if it is for host memory, which
// the sender could not know.
const std::byte* inbound::stage() {
  message& next = *current_;
  if (next.staged == nullptr) {
    if (!last_readers_.at(slots_used_ % slot_count).is_ready()) return nullptr;
    next.staged = pinned_.at(slots_used_, next.head.size);
    if (next.staged == nullptr) return nullptr;
    if (next.on_device != nullptr) next.staging = shared_.arrivals.copy(next.staged, {next.on_device, next.head.size});
  }
  const bool is_there = next.on_device != nullptr ? next.staging.is_ready() : take_from_wire(next.staged);
  return is_there ? next.staged : nullptr;
}

// One message a call, so that a long payload takes several polls. The bell asks for the next.
bool inbound::take_from_wire(std::byte* destination) {
  message& next = *current_;
  if (next.received == next.head.size) return true;
  if (next.fragment == 0) {
    const envelope* const head = wire_.peek();
    if (head == nullptr) return false;
    if (head->size == 0 || head->size > next.head.size - next.received)
      raise(errc::protocol_error, "a fragment has {} bytes", head->size);
    next.fragment = head->size;
  }
  if (!wire_.receive(destination + next.received)) return false;
  next.received += std::exchange(next.fragment, 0);
  if (next.received < next.head.size) shared_.bell->ring();
  return next.received == next.head.size;
}

}  // namespace rondo::detail
