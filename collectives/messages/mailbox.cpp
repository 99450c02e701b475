#include "collectives/messages/mailbox.hpp"

#include "collectives/control/control_plane.hpp"
#include "runtime/errors/raise.hpp"

namespace rondo::detail {
namespace {

failure cancelled_by_close(const operation& receive) {
  return make_failure(errc::cancelled, "{} was cancelled by the close", describe_message(receive));
}

}  // namespace

mailbox::mailbox(const setup& given)
    : verdicts_(given.wording),
      shared_{given.rank,     given.links,    given.counts,
              given.settings, given.finished, {given.links, lane::point_to_point, given.limits, given.settings}} {}

void mailbox::submit(operation& op) {
  ++shared_.outstanding;
  shared_.now = op.started;
  op.device_output = nullptr;
  op.list = nullptr;
  operation_list& held = shared_.staging.held();
  move_to(held, op);
  if (op.type == operation_type::receive) catch_up_for(op);
  if (op.where == memory::host && !op.awaited.is_pending() && held.size() == 1) enter(op);
}

// A receive should not match what has been withdrawn, nor keep finding one sender's messages while others' are unread.
void mailbox::catch_up_for(const operation& receive) {
  const auto catch_up = [&](peer_queues& peer, bool needs_turn) {
    const bool is_stale = peer.channel.is_stale(shared_.now);
    if (is_stale || needs_turn) read(peer, is_stale ? sweep_budget : 1);
    // Gives back the credit for what earlier receives have taken.
    peer.channel.flush();
  };
  if (receive.peer() == any_source) {
    for (auto& [rank, peer] : peers_) catch_up(peer, !shared_.unmatched.has_message_from(rank));
  } else if (const auto found = peers_.find(receive.peer()); found != peers_.end()) {
    catch_up(found->second, false);
  }
  shared_.unmatched.drop_expired(shared_.now);
}

void mailbox::enter(operation& op) {
  const bool is_self = op.peer() == shared_.rank;
  if (op.type == operation_type::send) return is_self ? self_.add(op) : with(op.peer()).sender.add(op);
  if (const std::optional<held_message> message = shared_.unmatched.take_message(op))
    return message->source == shared_.rank ? self_.begin(op, *message)
                                           : with(message->source).receiver.begin(op, *message);
  move_to(op.peer() == any_source ? posted_for_any_ : is_self ? posted_for_self_ : with(op.peer()).posted, op);
  shared_.unmatched.add(op);
}

// Copies finish in order.
bool mailbox::finish_device_copies() {
  const std::size_t before = size();
  while (!shared_.awaiting_device.empty() && shared_.awaiting_device.front().awaited.is_ready())
    shared_.finish(shared_.awaiting_device.front());
  return size() != before;
}

bool mailbox::poll(time_point now) {
  shared_.now = now;
  if ((!shared_.staging.held().empty() && shared_.staging.let_in([&](operation& op) { enter(op); })) ||
      finish_device_copies())
    return true;
  // It stops at the first peer with work, and begins after it next time.
  auto next = peers_.lower_bound(next_peer_);
  for (std::size_t left = peers_.size(); left > 0 && !empty(); --left, ++next) {
    if (next == peers_.end()) next = peers_.begin();
    peer_queues& peer = next->second;
    const bool awaits_message = !posted_for_any_.empty() || !peer.posted.empty() || peer.receiver.has_transfers() ||
                                peer.sender.needs_answer() || peer.channel.has_send_error();
    if (serve(peer, awaits_message ? 1 : 0)) {
      next_peer_ = next->first + 1;
      return true;
    }
  }
  return false;
}

time_point mailbox::sweep(time_point now) {
  shared_.now = now;
  bool has_more = false;
  bool are_all_closing = std::cmp_equal(peers_.size() + 1, shared_.counts.ranks());
  time_point next = now < cancel_at_ ? cancel_at_ : never;
  for (auto& [rank, peer] : peers_) {
    serve(peer, sweep_budget);
    next = std::min(next, peer.receiver.fail_expired());
    if (now >= cancel_at_) cancel_endless_receives(peer.receiver.filling());
    has_more |= peer.channel.may_have_more();
    are_all_closing &= peer.channel.is_peer_closing() || peer.channel.end();
  }
  if (is_closing_ && shared_.staging.held().empty()) {
    while (!posted_for_self_.empty()) cancel_for_close(posted_for_self_.front());
    while (!self_.offered().empty()) fail_for_closed_peer(self_.offered().front());
    while (are_all_closing && !posted_for_any_.empty()) cancel_for_close(posted_for_any_.front());
  }
  next = std::min(next, shared_.unmatched.drop_expired(now));
  return has_more ? now : next;
}

bool mailbox::read(peer_queues& peer, std::size_t budget) {
  const bool had_ended = peer.channel.end().has_value();
  const bool moved = peer.channel.read(shared_.now, budget, [&](const message_header& head, std::size_t size) {
    const bool is_answer = head.kind == purpose::accept || head.kind == purpose::accept_on_device ||
                           head.kind == purpose::discard || head.kind == purpose::refuse;
    if (!is_answer) return peer.receiver.take(head, size);
    if (peer.channel.borrow() == nullptr) return false;
    peer.channel.release();
    if (head.kind != purpose::refuse || !head.has_code(errc::rank_left)) {
      peer.sender.on_answer(head);
    } else if (operation* const send = peer.sender.find(head.number)) {
      fail_for_closed_peer(*send);
    }
    return true;
  });
  if (!had_ended && peer.channel.end()) shared_.unmatched.drop_offers_from(peer.channel.peer());
  return moved;
}

bool mailbox::serve(peer_queues& peer, std::size_t budget) {
  bool moved = peer.sender.push();
  // The link may be full because the peer waits for this rank to read.
  if (budget == 0 && !moved && peer.sender.has_more_to_send()) budget = 1;
  if (budget > 0 && read(peer, budget)) {
    peer.sender.flush();
    moved = true;
  }
  if (is_closing_) moved |= review_closing(peer);
  return (peer.channel.end() && review_end(peer)) || moved;
}

bool mailbox::review_closing(peer_queues& peer) {
  const std::size_t before = size();
  if (peer.sender.has_announced_all() && shared_.staging.held().empty()) peer.channel.say_closing();
  if (peer.channel.is_peer_closing() && shared_.staging.held().empty()) peer.receiver.refuse_unmatched();
  while (peer.channel.is_peer_closing() && !peer.posted.empty()) cancel_for_close(peer.posted.front());
  return peer.channel.flush() || size() != before;
}

// A peer that has closed fails the job, unless all that still need it may fail alone.
bool mailbox::review_end(peer_queues& peer) {
  if (peer.channel.is_peer_closing() && peer.sender.finish_small_sends()) return true;
  std::vector<operation*> stranded;
  for (operation_list* const list : peer.lists()) {
    for (operation& op : *list) {
      const bool is_filling_host = list == &peer.receiver.filling() && op.where == memory::host;
      const bool may_be_dropped = op.fails_alone || (list == &peer.posted && (is_closing_ || op.waits_for_ever())) ||
                                  (is_filling_host && (op.waits_for_ever() || op.expires != never));
      if (!may_be_dropped) throw link_fault{peer.channel.peer(), peer.channel.end().value_or(failure())};
      stranded.push_back(&op);
    }
  }
  if ((stranded.empty() && posted_for_any_.empty()) || !shared_.channels.has_peer_closed(peer.channel)) return false;
  for (operation* const op : stranded) {
    const bool is_cancelled = is_closing_ && op->list == &peer.posted;
    give_up(*op, is_cancelled ? cancelled_by_close(*op) : verdicts_.closed_on(*op, peer.channel.peer()));
  }
  return !stranded.empty();
}

bool mailbox::give_up(operation& op, failure why) {
  const bool is_send = op.type == operation_type::send;
  if ((is_send && !op.fails_alone) || op.list == &shared_.awaiting_device) return false;
  const auto peer = peers_.find(op.peer());
  if (op.list == &shared_.staging.held()) {
    op.awaited = {};
    shared_.fail(op, std::move(why));
  } else if (op.list == &self_.offered()) {
    self_.give_up(op, std::move(why));
  } else if (is_send) {
    peer->second.sender.give_up(op, std::move(why));
  } else if (peer != peers_.end() && op.list == &peer->second.receiver.filling()) {
    if (op.where == memory::device) return false;
    peer->second.receiver.give_up(op, std::move(why));
  } else {
    shared_.unmatched.remove(op);
    shared_.fail(op, std::move(why));
  }
  return true;
}

void mailbox::time_out(operation& op, time_point now) { give_up(op, verdicts_.message_overdue(op, now)); }

void mailbox::fail_alone_or_throw(operation& op, const failure& why) {
  if (!give_up(op, why)) throw control_plane::reported_failure{why};
}

void mailbox::cancel_for_close(operation& receive) { fail_alone_or_throw(receive, cancelled_by_close(receive)); }

void mailbox::cancel_endless_receives(operation_list& among) {
  for (auto next = among.begin(); next != among.end();) {
    operation& op = *next++;
    if (op.type == operation_type::receive && op.waits_for_ever()) cancel_for_close(op);
  }
}

void mailbox::fail_for_closed_peer(operation& send) {
  fail_alone_or_throw(send, verdicts_.closed_on(send, send.peer()));
}

void mailbox::begin_closing(time_point cancel_at) {
  is_closing_ = true;
  cancel_at_ = cancel_at;
  for (operation_list* const list : {&shared_.staging.held(), &posted_for_any_, &posted_for_self_})
    cancel_endless_receives(*list);
  for (auto& [rank, peer] : peers_) cancel_endless_receives(peer.posted);
  // Any rank could still send what these wait for, so each must say that it is closing.
  for (int rank = 0; !posted_for_any_.empty() && rank < shared_.counts.ranks(); ++rank) {
    if (rank != shared_.rank) add_peer(rank);
  }
}

bool mailbox::is_flushed() const noexcept {
  return std::ranges::all_of(peers_, [](const auto& entry) {
    const peer_queues& peer = entry.second;
    return peer.channel.is_flushed() && (peer.channel.end() || !peer.receiver.has_transfers());
  });
}

void mailbox::take_all(operation_list& taken) {
  for (operation_list* const list :
       {&shared_.staging.held(), &shared_.awaiting_device, &posted_for_any_, &posted_for_self_, &self_.offered()})
    taken.splice(taken.end(), *list);
  for (auto& [rank, peer] : peers_) {
    for (operation_list* const list : peer.lists()) taken.splice(taken.end(), *list);
  }
  shared_.outstanding = 0;
}

void mailbox::free_memory() noexcept {
  shared_.unmatched.clear();
  self_.clear();
  peers_.clear();
  shared_.channels.clear();
}

}  // namespace rondo::detail
