#include "collectives/keyed/stream.hpp"

#include "net/wire/wire.hpp"

namespace rondo::detail {
namespace {

// Every link takes this much, even if the limits that plans go by are lower.
constexpr std::size_t least_longest_message = std::size_t{16} << 10U;

}  // namespace

message_header keyed_stream::header_for(purpose kind) const noexcept {
  const call_context& call = given_.call;
  return {.subject = key(), .number = (2 * call.number) + (call.opening_barrier == nullptr ? 1 : 0), .kind = kind};
}

void keyed_stream::post(purpose kind, std::span<const std::byte> first, std::span<const std::byte> second) {
  message_header head = header_for(kind);
  head.count = posted_++;
  head.expire_at(given_.call.op->deadline, given_.now);
  channel_.post(head, first, second);
  channel_.flush();
  last_message_ = channel_.sent();
}

void keyed_stream::start_reading() noexcept {
  if (!reader_.is_linked()) given_.peer.readers.push_back(reader_);
}

void keyed_stream::stop_reading_if_idle() noexcept {
  if (!is_awaited() && !has_sent_question_) reader_.unlink();
}

// For when the call cannot go on without the peer.
void keyed_stream::wait_for_peer() {
  start_reading();
  // A withdrawal may have found no room.
  if (has_peer_finished_) throw peer_gave_up{channel_.peer()};
  if (channel_.end() && given_.channels.has_peer_closed(channel_)) throw peer_closed{channel_.peer()};
}

bool keyed_stream::wait_for_room() {
  wait_for_peer();
  if (!blocked_.is_linked()) given_.peer.blocked.push_back(blocked_);
  return false;
}

bool keyed_stream::try_send(std::uint64_t /*run*/, signature call, std::span<const std::byte> payload, lending /*mode*/,
                            memory /*kind*/) {
  awaits_sending_ = true;
  if (!channel_.has_room()) return wait_for_room();
  if (run_.has_offered) {
    if (run_.sent >= run_.may_send) {
      wait_for_peer();
      return false;
    }
    ++run_.sent;
    post(purpose::data, payload);
  } else {
    // The opening barrier is there to compare the calls themselves.
    if (given_.call.opening_barrier != nullptr) call = given_.call.op->call;
    const std::span<const std::byte> signed_as = std::as_bytes(std::span(&call, 1));
    const std::size_t size = signed_as.size() + payload.size();
    const bool is_small = given_.call.is_small && size <= std::max(channel_.longest_message(), least_longest_message);
    if (is_small && channel_.credit().sending() == credit_account::state::awaited) return wait_for_room();
    if (!is_small || channel_.credit().sending() == credit_account::state::withheld) {
      post(purpose::offer, signed_as);
      run_.has_offered = true;
      wait_for_peer();
      return false;
    }
    channel_.credit().spend(size);
    post(purpose::eager, signed_as, payload);
  }
  awaits_sending_ = false;
  stop_reading_if_idle();
  return true;
}

void keyed_stream::allow(const message_header& head) noexcept {
  if (head.number == header_for(purpose::offer).number) run_.may_send = head.count;
}

bool keyed_stream::is_flushed() {
  awaits_sending_ = !has_peer_finished_ && channel_.completed() < last_message_;
  if (awaits_sending_) wait_for_peer();
  return !awaits_sending_;
}

// Returns what the run should see. It compares its own signatures.
signature keyed_stream::checked(signature theirs) const {
  const call_context& call = given_.call;
  if (call.opening_barrier == nullptr) return theirs;
  if (theirs == call.op->call) return call.opening_barrier->call;
  throw disagreement{-1, describe(call.op->call, key()), channel_.peer(), describe(theirs, key())};
}

const envelope* keyed_stream::peek(std::uint64_t /*run*/) {
  const int peer = channel_.peer();
  while (const held_message* const next = given_.inbox.first(key(), peer)) {
    // What came before it has expired, so this call can only wait for its deadline.
    if (next->head.count != popped_) break;
    peers_call_ = call_of(next->head);
    payload_ = next->payload();
    signature call = run_.offer ? run_.offer->call : signature();
    if (next->head.kind != purpose::data) {
      call = checked(decode<signature>(payload_.first(sizeof call)));
      payload_ = payload_.subspan(sizeof call);
    }
    if (next->head.kind != purpose::offer) {
      awaits_message_ = false;
      stop_reading_if_idle();
      head_ = {call.to_label(), static_cast<std::uint32_t>(payload_.size())};
      return &head_;
    }
    run_.offer = {next->head.number, call};
    pop();
    allow_more();
  }
  awaits_message_ = true;
  wait_for_peer();
  return nullptr;
}

void keyed_stream::pop() noexcept {
  given_.inbox.pop(key(), channel_.peer());
  ++popped_;
}

void keyed_stream::allow_more() {
  if (!run_.offer || run_.allowed > run_.taken + (given_.window / 2)) return;
  run_.allowed = run_.taken + given_.window;
  channel_.post({.subject = key(), .count = run_.allowed, .number = run_.offer->number, .kind = purpose::accept});
}

bool keyed_stream::receive(std::uint64_t run, std::byte* destination) {
  std::ranges::copy(payload_, destination);
  release(run);
  return true;
}

void keyed_stream::release(std::uint64_t /*run*/) {
  pop();
  if (run_.offer) ++run_.taken;
  allow_more();
}

// A large run reads on, so that it accepts offers before their turn.
void keyed_stream::stop_waiting(std::uint64_t /*run*/) noexcept {
  if (given_.call.is_small && !awaits_sending_ && !has_sent_question_) reader_.unlink();
}

bool keyed_stream::ask() {
  if (has_sent_question_) return true;
  if (asked_at_ == never || channel_.has_room()) {
    asked_at_ = given_.now;
    completed_when_asked_ = channel_.completed();
  }
  if (!channel_.has_room()) return false;
  message_header head = header_for(purpose::question);
  head.expire_at(given_.now, given_.call.op->started);
  channel_.post(head);
  has_sent_question_ = true;
  was_asked_after_barrier_ = given_.call.has_passed_barrier;
  start_reading();
  return true;
}

bool keyed_stream::owes_answer_since(time_point time) const noexcept {
  return asked_at_ <= time && (has_sent_question_ || channel_.completed() == completed_when_asked_);
}

bool keyed_stream::await_answer() {
  awaits_message_ = !has_answered();
  if (has_answered()) return true;
  wait_for_peer();
  if (!ask()) wait_for_room();
  return false;
}

void keyed_stream::note_answer(key_state state) noexcept {
  answer_ = state;
  asked_at_ = never;
  has_sent_question_ = false;
  // Before the opening barrier, the answer could be about an earlier use of the key.
  has_peer_finished_ |= was_asked_after_barrier_ && state != key_state::waiting;
  stop_reading_if_idle();
}

void keyed_stream::withdraw(std::span<const std::byte> diagnosis) {
  const bool has_sent = last_message_ != 0;
  // A peer that has been sent nothing is told only if the channel has room, or withdrawals could pile up without limit.
  if (!has_sent && !(channel_.has_room() && (is_destination_ || peers_call_ != 0))) return;
  message_header head = header_for(purpose::withdraw);
  head.count = peers_call_;
  head.element_size = is_destination_ && !has_sent ? 1 : 0;
  channel_.post(head, diagnosis);
}

}  // namespace rondo::detail
