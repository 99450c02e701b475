#include "collectives/messages/receiver.hpp"

#include "runtime/errors/raise.hpp"
#include "runtime/settings/units.hpp"
#include "runtime/settings/validate.hpp"

namespace rondo::detail {
namespace {

bool is_plausible(const message_header& head) {
  return head.count < most_elements && head.element_size > 0 && head.element_size <= largest_element;
}

}  // namespace

std::optional<failure> fit_receive(operation& receive, int source, const message_header& head, transfer_state& shared) {
  const bool has_type = head.type == receive.call.type && head.element_size == receive.call.element_size;
  if (receive.size_rule == size_rule::exact) {
    if (has_type && head.count == receive.shape.count) return std::nullopt;
    throw disagreement{shared.rank, describe_message(receive), source, describe_send(head, shared.rank)};
  }

  const auto refusal = [&](errc code, std::string_view reason) {
    failure why = make_failure(code, "{} has refused rank {}'s {}: {}", describe_message(receive), source,
                               describe_send(head, shared.rank), reason);
    why.culprits.push_back({source, shared.counts.host_of(source)});
    return why;
  };
  message_access::receipt_of(*receive.arrival) = {source, head.subject, head.count};
  if (receive.size_rule == size_rule::at_most) {
    if (!has_type) return refusal(errc::mismatch, "its type differs");
    if (head.count > receive.shape.count) return refusal(errc::limit_reached, "it does not fit in the buffer");
  } else {
    if (const std::size_t limit = shared.settings.message_limit; head.count * head.element_size > limit)
      return refusal(errc::limit_reached, "RONDO_MESSAGE_LIMIT is " + format_bytes(limit));
    receive.output = message_access::allocate(*receive.arrival, head.type, head.element_size);
    if (receive.output == nullptr) return refusal(errc::limit_reached, "there is no memory for it");
  }
  receive.size_rule = size_rule::exact;
  receive.takes_any_tag = false;
  receive.shape.root = source;
  receive.shape.count = head.count;
  receive.call.tag = head.subject;
  receive.call.type = head.type;
  receive.call.element_size = head.element_size;
  return std::nullopt;
}

bool message_receiver::take(const message_header& head, std::size_t size) {
  if (head.kind == purpose::data) return take_data(head, size);
  if (head.kind == purpose::eager || head.kind == purpose::eager_part) return take_eager(head, size);
  if (from_.borrow() == nullptr) return false;
  from_.release();
  if (head.kind == purpose::withdraw) {
    on_withdrawal(head);
  } else {
    if (head.kind != purpose::offer || !is_plausible(head)) raise_stray(from_);
    deliver({from_.peer(), head, shared_.now});
  }
  return true;
}

bool message_receiver::take_eager(const message_header& head, std::size_t size) {
  if (!arriving_) {
    if (head.kind != purpose::eager || !is_plausible(head) || head.count * head.element_size > max_eager_limit)
      raise_stray(from_);
    arriving_.emplace(from_.peer(), head, shared_.now)
        .allocate(shared_.channels.memory(), head.count * head.element_size);
    arrived_ = 0;
  }
  if (head.number != arriving_->head.number || size > arriving_->size - arrived_) raise_stray(from_);
  if (!from_.receive(arriving_->storage.data() + arrived_)) return false;
  arrived_ += size;
  shared_.counts.with(from_.peer()).bytes_received += size;
  if (arrived_ < arriving_->size) return true;
  held_message whole = std::move(*arriving_);
  arriving_.reset();
  whole.charge = from_.credit().hold(whole.size);
  deliver(std::move(whole));
  return true;
}

void message_receiver::deliver(held_message message) {
  if (operation* const receive = shared_.unmatched.take_receive(message.source, message.head.subject))
    return begin(*receive, message);
  if (!shared_.unmatched.add(std::move(message))) raise_stray(from_);
}

void message_receiver::begin(operation& receive, const held_message& message) {
  const bool is_offer = message.head.kind == purpose::offer;
  if (std::optional<failure> refusal = fit_receive(receive, from_.peer(), message.head, shared_)) {
    if (is_offer) refuse(message.head.number, refusal->code);
    return shared_.fail(receive, std::move(*refusal));
  }
  if (!is_offer) {
    if (receive.where == memory::device) shared_.staging.move_to_host(receive);
    std::ranges::copy(message.payload(), receive.output);
    return shared_.finish(receive);
  }
  receive.number = message.head.number;
  receive.expires = receive.where == memory::host ? message.expires : never;
  next_expiry_ = std::min(next_expiry_, receive.expires);
  move_to(filling_, receive);
  transfers_.insert_or_assign(receive.number, &receive);
  const bool on_device = receive.where == memory::device;
  from_.post({.number = receive.number, .kind = on_device ? purpose::accept_on_device : purpose::accept});
}

void message_receiver::refuse(std::uint64_t offer, error_code why) {
  from_.post({.count = static_cast<std::uint64_t>(why.value()), .number = offer, .kind = purpose::refuse});
}

void message_receiver::refuse_unmatched() {
  if (std::exchange(has_refused_unmatched_, true)) return;
  for (const std::uint64_t offer : shared_.unmatched.drop_offers_from(from_.peer())) refuse(offer, errc::rank_left);
}

std::byte* message_receiver::sink() {
  shared_.sink.resize(max_message_size);
  return shared_.sink.data();
}

bool message_receiver::take_data(const message_header& head, std::size_t size) {
  const auto found = transfers_.find(head.number);
  if (found == transfers_.end()) raise_stray(from_);
  operation* const receive = found->second;
  if (size > (receive == nullptr ? max_message_size : receive->bytes() - receive->bytes_done)) raise_stray(from_);
  if (receive == nullptr) return from_.receive(sink());

  std::byte* const destination = receive->output + receive->bytes_done;
  if (receive->where == memory::host) {
    half_filled_ = receive;
    if (!from_.receive(destination)) return false;
    half_filled_ = nullptr;
  } else {
    const std::byte* const payload = from_.borrow(memory::device);
    if (payload == nullptr) return false;
    receive->awaited = shared_.links.device()->copy(destination, {payload, size});
    from_.release();
  }
  receive->bytes_done += size;
  shared_.counts.with(from_.peer()).bytes_received += size;
  if (receive->bytes_done < receive->bytes()) return true;
  transfers_.erase(found);
  shared_.finish(*receive);
  return true;
}

void message_receiver::on_withdrawal(const message_header& head) {
  shared_.unmatched.drop(from_.peer(), head.number);
  const auto transfer = transfers_.extract(head.number);
  if (!transfer || transfer.mapped() == nullptr) return;
  shared_.fail(*transfer.mapped(), incomplete(*transfer.mapped(), head.has_code(errc::timed_out)));
}

time_point message_receiver::fail_expired() {
  if (shared_.now < next_expiry_ || from_.may_have_more()) return next_expiry_;
  next_expiry_ = never;
  for (auto next = filling_.begin(); next != filling_.end();) {
    if (operation& receive = *next++; receive.expires <= shared_.now) {
      give_up(receive, incomplete(receive, true));
    } else {
      next_expiry_ = std::min(next_expiry_, receive.expires);
    }
  }
  return next_expiry_;
}

failure message_receiver::incomplete(const operation& receive, bool was_late) const {
  failure why =
      make_failure(was_late ? errc::timed_out : errc::cancelled, "{} is incomplete: {}", describe_message(receive),
                   was_late ? "the send's deadline passed" : "the send was cancelled");
  why.culprits.push_back({from_.peer(), shared_.counts.host_of(from_.peer())});
  return why;
}

void message_receiver::give_up(operation& receive, failure why) {
  transfers_.at(receive.number) = nullptr;
  if (half_filled_ == &receive) {
    half_filled_ = nullptr;
    // The link must be told now, since it may go on with the message by itself.
    from_.read(shared_.now, 1, [&](const message_header&, std::size_t) { return from_.receive(sink()); });
  }
  from_.post({.number = receive.number, .kind = purpose::discard});
  shared_.fail(receive, std::move(why));
}

}  // namespace rondo::detail
