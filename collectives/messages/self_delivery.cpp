#include "collectives/messages/self_delivery.hpp"

#include "collectives/messages/receiver.hpp"

#include <cstring>

namespace rondo::detail {

void self_delivery::add(operation& send) {
  send.number = ++sends_;
  operation* const receive = shared_.unmatched.take_receive(shared_.rank, send.call.tag);
  const bool is_eager = receive == nullptr && send.where == memory::host &&
                        send.bytes() <= shared_.settings.eager_limit && credit_.backlog_has_room_for(send.bytes());
  held_message message(shared_.rank, header_of(send, is_eager ? purpose::eager : purpose::offer, shared_.now),
                       shared_.now);
  if (is_eager) {
    std::copy_n(send.input, send.bytes(), message.allocate(shared_.channels.memory(), send.bytes()));
    message.charge = credit_.hold(send.bytes());
    shared_.finish(send);
  } else {
    move_to(offered_, send);
    by_number_.emplace(send.number, &send);
  }
  if (receive != nullptr) return begin(*receive, message);
  shared_.unmatched.add(std::move(message));
}

void self_delivery::begin(operation& receive, const held_message& message) {
  const auto offer = by_number_.extract(message.head.number);
  operation* const send = offer ? offer.mapped() : nullptr;
  if (const std::optional<failure> refusal = fit_receive(receive, shared_.rank, message.head, shared_)) {
    if (send != nullptr) shared_.fail(*send, *refusal);
    return shared_.fail(receive, *refusal);
  }
  if (send == nullptr && receive.where == memory::device) shared_.staging.move_to_host(receive);
  const std::span<const std::byte> payload =
      send == nullptr ? message.payload() : std::span(send->input, send->bytes());
  if (send != nullptr && (receive.where == memory::device || send->where == memory::device)) {
    receive.awaited = send->awaited = shared_.links.device()->copy(receive.output, payload);
  } else if (!payload.empty()) {
    std::memmove(receive.output, payload.data(), payload.size());
  }
  if (send != nullptr) shared_.finish(*send);
  shared_.finish(receive);
}

void self_delivery::give_up(operation& send, failure why) {
  by_number_.erase(send.number);
  shared_.unmatched.drop(shared_.rank, send.number);
  shared_.fail(send, std::move(why));
}

}  // namespace rondo::detail
