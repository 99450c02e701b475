#include "collectives/keyed/keyed_engine.hpp"

#include "collectives/control/watchdog.hpp"
#include "net/wire/wire.hpp"
#include "runtime/errors/raise.hpp"

namespace rondo::detail {
namespace {

constexpr int most_woken_at_once = 16;

}  // namespace

keyed_engine::keyed_engine(const mailbox::setup& given, planner plans)
    : finished_(given.finished),
      planner_(std::move(plans)),
      shared_{{{given.links, given.limits}, given.rank, given.counts},
              given.settings,
              given.wording,
              {given.links, lane::keyed, given.limits, given.settings}},
      calls_(&shared_.channels.memory()),
      large_calls_(given.settings.most_large_keys, shared_.channels.memory()) {
  operation& barrier = shared_.opening_barrier;
  barrier.shape = {.count = 1, .in_place = true};
  barrier.call = {.count = 1, .element_size = 1, .form = call_form::barrier};
  barrier.input = barrier.output = &token_;
  barrier.kernel = find_kernel(barrier.call.type, sum);
}

void keyed_engine::prepare(operation& op) {
  if (const keyed_call* const earlier = find(op.key.value_or(0)))
    raise(errc::invalid_argument, "the key is in use: {} has not completed", describe(earlier->op()));
  if (!shared_.opening_barrier.work) planner_.prepare(shared_.opening_barrier);
  planner_.prepare(op);
}

keyed_call* keyed_engine::find(std::uint64_t key) const noexcept {
  const auto found = calls_.find(key);
  return found == calls_.end() ? nullptr : found->second;
}

void keyed_engine::submit(operation& op) {
  operations_.push_back(op);
  // The call should not find what has been withdrawn.
  catch_up(op.started);
  shared_.inbox.drop_expired(shared_.now, [&](std::uint64_t key) { return calls_.contains(key); });

  if (spare_calls_.empty()) spare_calls_.push_back(&all_calls_.emplace_back(shared_));
  keyed_call& call = *spare_calls_.back();
  spare_calls_.pop_back();
  call.begin(op, ++calls_begun_, history_.may_have_failed(op.key.value_or(0)));
  calls_.emplace(call.key(), &call);
  wake(call);
}

void keyed_engine::note_refusal(std::uint64_t key, time_point now) {
  if (find(key) == nullptr) history_.record(key, true, now);
}

void keyed_engine::catch_up(time_point now) {
  shared_.now = now;
  for (auto& [rank, peer] : shared_.peers) {
    if (peer.channel.is_stale(now)) serve(peer, sweep_budget);
  }
}

void keyed_engine::wake(keyed_call& call) noexcept {
  if (!call.is_linked()) ready_.push_back(call);
}

void keyed_engine::wake_all() noexcept {
  for (const auto& [key, call] : calls_) wake(*call);
}

bool keyed_engine::poll(time_point now) {
  shared_.now = now;
  shared_.runs.budget = bytes_in_a_poll;
  bool moved = advance_calls();
  for (auto& [rank, peer] : shared_.peers) {
    if (empty()) break;
    if (!serve(peer, peer.readers.empty() ? 0 : 1)) continue;
    advance_calls();
    moved = true;
  }
  for (auto next = flushing_.begin(); next != flushing_.end();) advance(*next++);
  return moved || !ready_.empty() || !finished_.empty();
}

time_point keyed_engine::sweep(time_point now) {
  shared_.now = now;
  bool has_more = false;
  for (auto& [rank, peer] : shared_.peers) {
    serve(peer, sweep_budget);
    has_more |= peer.channel.may_have_more();
  }
  const time_point next_expiry =
      shared_.inbox.drop_expired(now, [&](std::uint64_t key) { return calls_.contains(key); });
  return has_more ? now : next_expiry;
}

// A step in turn, so that a small call is not stuck behind a large one.
bool keyed_engine::advance_calls() {
  const bool has_any = !ready_.empty();
  while (!ready_.empty() && shared_.runs.budget > 0) {
    shared_.runs.budget -= 256;
    advance(ready_.front());
  }
  return has_any;
}

void keyed_engine::advance(keyed_call& call) try {
  const bool moved = call.advance();
  if (call.state() == keyed_call::stage::succeeded) return finish(call);
  call.unlink();
  if (moved && call.state() == keyed_call::stage::queued) {
    large_calls_.add(call.key());
    start_queued_calls();
  } else if (moved) {
    ready_.push_back(call);
  } else if (call.state() == keyed_call::stage::flushing) {
    flushing_.push_front(call);
  }
} catch (disagreement& found) {
  found.rank = shared_.runs.rank;
  found.number.reset();
  fail(call, shared_.wording.mismatch(found));
} catch (const peer_closed& gone) {
  fail(call, shared_.wording.closed_on(call.op(), gone.peer));
} catch (const peer_gave_up& gone) {
  fail(call, shared_.wording.given_up_by(call.op(), gone.peer));
}

void keyed_engine::start_queued_calls() {
  while (const std::optional<std::uint64_t> key = large_calls_.take_next()) {
    keyed_call& call = *calls_.at(*key);
    call.start_plan();
    wake(call);
  }
}

void keyed_engine::finish(keyed_call& call) {
  operation& op = call.op();
  history_.record(call.key(), op.outcome != nullptr, shared_.now);
  spare_calls_.push_back(&call);
  large_calls_.remove(call.key());
  calls_.erase(call.key());
  call.end();
  finished_.splice(finished_.end(), operations_, operations_.iterator_to(op));
  start_queued_calls();
}

void keyed_engine::fail(keyed_call& call, failure why) {
  call.withdraw(why);
  shared_.inbox.drop(call.key());
  call.op().outcome = std::make_shared<const failure>(std::move(why));
  finish(call);
  // Flush the withdrawals now, since this may have been the last call, and then nothing polls.
  for (const auto& [rank, peer] : shared_.peers) peer.channel.flush();
}

void keyed_engine::give_up(operation& op, failure why) { fail(*calls_.at(op.key.value_or(0)), std::move(why)); }

time_point keyed_engine::review(operation& op, time_point now) {
  keyed_call& call = *calls_.at(op.key.value_or(0));
  shared_.now = now;
  if (now >= op.deadline) {
    fail(call, call.overdue());
    return never;
  }
  const time_point ask_everyone_at = op.deadline - watchdog::time_to_answer(op);
  now < ask_everyone_at ? call.ask_awaited() : call.ask_everyone();
  // Ever more rarely, since the peer that differs may call late.
  return now < ask_everyone_at ? std::min(ask_everyone_at, now + std::max(now - op.started, watchdog::stall_time))
                               : op.deadline;
}

bool keyed_engine::serve(keyed_peer& peer, std::size_t budget) {
  channel& to_peer = peer.channel;
  const bool had_ended = to_peer.end().has_value();
  bool moved = budget > 0 && to_peer.read(shared_.now, budget, [&](const message_header& head, std::size_t size) {
    return take(to_peer, head, size);
  });
  moved |= to_peer.flush();
  if (!had_ended && to_peer.end()) wake_all();
  if (!to_peer.has_room() || to_peer.credit().sending() == credit_account::state::awaited) return moved;
  for (int woken = 0; woken < most_woken_at_once && !peer.blocked.empty(); ++woken) {
    wake(*calls_.at(peer.blocked.front().key));
    peer.blocked.pop_front();
    moved = true;
  }
  return moved;
}

bool keyed_engine::take(channel& from, const message_header& head, std::size_t size) {
  const std::byte* const payload = from.borrow();
  if (payload == nullptr) return false;
  held_message message(from.peer(), head, shared_.now);
  std::copy_n(payload, size, message.allocate(shared_.channels.memory(), size));
  from.release();

  keyed_call* const call = find(head.subject);
  keyed_stream* const stream = call == nullptr ? nullptr : call->find(from.peer());
  switch (head.kind) {
    case purpose::eager: message.charge = from.credit().hold(size); [[fallthrough]];
    case purpose::offer:
      if (size < sizeof(signature)) raise_stray(from);
      shared_.inbox.add(std::move(message));
      break;
    case purpose::data:
      // Otherwise its call has failed here.
      if (stream != nullptr && stream->expects(head)) shared_.inbox.add(std::move(message));
      break;
    case purpose::accept:
      if (stream != nullptr) stream->allow(head);
      break;
    case purpose::question: answer_question(from, head, call); return true;
    case purpose::answer:
      if (stream != nullptr && call_of(head) == call->number()) on_answer(message, *call);
      return true;
    case purpose::withdraw: on_withdrawal(message, call); return true;
    default: raise_stray(from);
  }
  if (call != nullptr) wake(*call);
  return true;
}

// It fails this rank's call only if it is surely about that one, and not about an earlier use of the key.
void keyed_engine::on_withdrawal(const held_message& message, keyed_call* call) {
  const message_header& head = message.head;
  const bool had_messages = shared_.inbox.drop_before(head.subject, message.source, call_of(head) + 1);
  if (call == nullptr) return;
  const keyed_stream* const stream = call->find(message.source);
  const bool names_this_call =
      head.count == call->number() || (stream != nullptr && stream->peers_call() == call_of(head));
  // No earlier call can have succeeded here without taking what the peer sent it, or had yet to send.
  const bool was_needed = had_messages || head.element_size != 0;
  if (names_this_call || (was_needed && call->is_in_step_with(message.source)))
    fail(*call, blaming(message.source, [&] { return decode<failure>(message.payload()); }));
}

void keyed_engine::answer_question(channel& from, const message_header& head, const keyed_call* call) {
  const answer reply =
      call == nullptr
          ? answer{.state = history_.state_of(head.subject, shared_.now - std::chrono::milliseconds(head.lifetime_ms))}
          : answer{call->op().call, key_state::waiting, call->awaited_peer()};
  from.post({.subject = head.subject,
             .count = call == nullptr ? calls_begun_ + 1 : call->number(),
             .number = head.number,
             .kind = purpose::answer},
            std::as_bytes(std::span(&reply, 1)));
}

void keyed_engine::on_answer(const held_message& message, keyed_call& call) {
  const int peer = message.source;
  const int rank = shared_.runs.rank;
  const auto reply = blaming(peer, [&] { return decode<answer>(message.payload()); });
  if (reply.state == key_state::unknown || reply.state > key_state::failed ||
      reply.awaited_peer >= shared_.runs.counts.ranks())
    raise_stray(shared_.channels.to(peer));
  // This call has sent nothing yet, so the peer's counterpart cannot have succeeded, and all before that is stale.
  if (call.state() == keyed_call::stage::asking) shared_.inbox.drop_before(call.key(), peer, message.head.count);
  call.link_to(peer).note_answer(reply.state);
  if (reply.state == key_state::waiting && reply.call != call.op().call) {
    return fail(call, shared_.wording.mismatch({rank, describe(call.op()), peer, describe(reply.call, call.key())}));
  }
  if (const int next = reply.awaited_peer; call.has_asked_everyone() && next >= 0 && next != rank) {
    if (keyed_stream& further = call.link_to(next); !further.has_answered()) further.ask();
  }
  wake(call);
}

bool keyed_engine::say_closing() {
  bool is_flushed = true;
  for (const auto& [rank, peer] : shared_.peers) {
    channel& to_peer = peer.channel;
    to_peer.say_closing();
    to_peer.flush();
    is_flushed &= to_peer.is_flushed();
  }
  return is_flushed;
}

void keyed_engine::take_all(operation_list& taken) { taken.splice(taken.end(), operations_); }

void keyed_engine::free_memory() noexcept {
  while (!calls_.empty()) large_calls_.remove(calls_.extract(calls_.begin()).key());
  spare_calls_.clear();
  all_calls_.clear();
  shared_.peers.clear();
  shared_.inbox.clear();
  shared_.channels.clear();
  shared_.runs.memory.release();
  shared_.runs.large_blocks.release();
}

}  // namespace rondo::detail
