#include "collectives/messages/sender.hpp"

#include "collectives/engine/device_chunks.hpp"
#include "runtime/errors/raise.hpp"

namespace rondo::detail {

void message_sender::add(operation& send) {
  send.number = ++sends_;
  move_to(unsent_, send);
}

operation* message_sender::find(std::uint64_t number) const noexcept {
  const auto found = by_number_.find(number);
  return found == by_number_.end() ? nullptr : found->second;
}

bool message_sender::is_small(const operation& send) const noexcept {
  return send.where == memory::host && send.bytes() <= shared_.settings.eager_limit;
}

bool message_sender::push() {
  const bool has_sent =
      (!unsent_.empty() && announce(unsent_.front())) || (!streaming_.empty() && stream(streaming_.front()));
  return flush() || has_sent;
}

bool message_sender::flush() {
  bool moved = to_.flush();
  for (; !flushing_.empty() && flushing_.front().last_message <= to_.completed(); moved = true)
    shared_.finish(flushing_.front());
  return moved;
}

bool message_sender::announce(operation& send) {
  if (is_small(send)) {
    const credit_account::state credit = to_.credit().sending();
    if (credit != credit_account::state::withheld)
      return credit == credit_account::state::available && send_eagerly(send);
  }
  if (!transmit(send, purpose::offer, 0)) return false;
  move_to(offered_, send);
  by_number_.emplace(send.number, &send);
  return true;
}

bool message_sender::send_eagerly(operation& send) {
  const auto next_part = [&] { return std::min(send.bytes() - send.bytes_done, to_.longest_message()); };
  if (!transmit(send, purpose::eager, next_part())) return false;
  // As copies, since nothing may come between the parts.
  while (const std::size_t bytes = next_part()) {
    to_.post(header_of(send, purpose::eager_part, shared_.now), {send.input + send.bytes_done, bytes});
    send.bytes_done += bytes;
    shared_.counts.with(to_.peer()).bytes_sent += bytes;
  }
  to_.credit().spend(send.bytes());
  await_completion(send);
  return true;
}

bool message_sender::stream(operation& send) {
  if (!transmit(send, purpose::data, std::min(send.bytes() - send.bytes_done, send.chunk))) return false;
  if (send.bytes_done == send.bytes()) await_completion(send);
  return true;
}

bool message_sender::transmit(operation& send, purpose kind, std::size_t bytes) {
  const message_header head = header_of(send, kind, shared_.now);
  const std::span<const std::byte> payload(bytes == 0 ? nullptr : send.input + send.bytes_done, bytes);
  const lending mode = kind == purpose::data ? lending::allowed : lending::forbidden;
  if (send.fails_alone ? !to_.has_room() : !to_.try_send(head, payload, mode, send.where)) return false;
  if (send.fails_alone) to_.post(head, payload);
  send.bytes_done += bytes;
  shared_.counts.with(to_.peer()).bytes_sent += bytes;
  return true;
}

void message_sender::await_completion(operation& send) {
  if (send.list != &unsent_) by_number_.erase(send.number);
  send.last_message = to_.sent();
  move_to(flushing_, send);
}

void message_sender::on_answer(const message_header& head) {
  // It may have given up meanwhile, or sent everything.
  operation* const send = find(head.number);
  if (head.kind == purpose::discard) {
    if (send != nullptr) await_completion(*send);
    return to_.post({.number = head.number, .kind = purpose::withdraw});
  }
  if (send == nullptr) return;
  if (send->list != &offered_) raise_stray(to_);
  if (head.kind == purpose::refuse) {
    by_number_.erase(head.number);
    const errc code = head.has_code(errc::mismatch) ? errc::mismatch : errc::limit_reached;
    return shared_.fail(*send, make_failure(code, "{} was refused: {}", describe_message(*send),
                                            code == errc::mismatch ? "the receive is for another type"
                                                                   : "it is larger than the receive allows"));
  }
  const bool on_devices = head.kind == purpose::accept_on_device && send->where == memory::device;
  const std::size_t usual = to_.longest_message();
  send->chunk = on_devices ? device_chunk(send->bytes(), usual, shared_.counts.ranks()) : usual;
  move_to(streaming_, *send);
}

bool message_sender::finish_small_sends() {
  const std::size_t before = unsent_.size();
  for (auto next = unsent_.begin(); next != unsent_.end();) {
    operation& send = *next++;
    if (send.fails_alone || !is_small(send) || to_.credit().sending() != credit_account::state::available) continue;
    to_.credit().spend(send.bytes());
    shared_.finish(send);
  }
  return unsent_.size() != before;
}

void message_sender::give_up(operation& send, failure why) {
  by_number_.erase(send.number);
  if (send.list != &unsent_)
    to_.post({.count = static_cast<std::uint64_t>(why.code.value()), .number = send.number, .kind = purpose::withdraw});
  shared_.fail(send, std::move(why));
}

}  // namespace rondo::detail
