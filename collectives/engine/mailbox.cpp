#include "collectives/engine/mailbox.hpp"

#include "collectives/engine/device_chunks.hpp"
#include "runtime/errors/raise.hpp"

#include <algorithm>
#include <cstring>
#include <set>

namespace rondo::detail {
namespace {

void append(operation_list& to, operation& op) {
  to.push_back(op);
  op.list = &to;
}

void move_between(operation_list& from, operation_list& to, operation& op) {
  from.erase(from.iterator_to(op));
  append(to, op);
}

std::string describe_transfer(bool sends, std::uint64_t count, dtype type, int peer, std::uint64_t tag) {
  return fmt::format("{} of {} x {} {} rank {} with tag {}", sends ? "send" : "recv", count, to_string(type),
                     sends ? "to" : "from", peer, tag);
}

// Operations with one key match in order.
auto key_of(const operation& op) { return std::tuple(op.type, op.peer(), op.call.tag); }

// Turns a small operation on device memory into one on its copy in host memory.
void move_to_host(operation& op, accelerator& device) {
  op.where = memory::host;
  op.host_copy.resize(op.bytes());
  if (op.type == operation_type::send) {
    op.awaited = device.copy(op.host_copy.data(), {std::exchange(op.input, op.host_copy.data()), op.bytes()});
  } else {
    op.device_output = std::exchange(op.output, op.host_copy.data());
  }
}

[[noreturn]] void raise_stray(int peer) {
  throw link_fault{peer, {errc::protocol_error, "a point-to-point message fits no transfer"}};
}

}  // namespace

std::string describe_message(const operation& op) {
  return describe_transfer(op.type == operation_type::send, op.shape.count, op.call.type, op.peer(), op.call.tag);
}

mailbox::mailbox(int rank, routes& links, statistics& counts, const message_limits& limits)
    : rank_(rank), links_(links), counts_(counts), limits_(limits) {}

mailbox::header mailbox::header_for(const operation& op, purpose kind) {
  return {op.call.tag, op.shape.count, op.number, op.call.element_size, kind, static_cast<std::uint16_t>(op.call.type)};
}

void mailbox::submit(operation& op, operation_list& finished) {
  finished_ = &finished;
  ++outstanding_;
  op.device_output = nullptr;
  if (op.where == memory::device || op.awaited.is_pending() || !held_.empty()) return append(held_, op);
  enter(op);
}

bool mailbox::let_in() {
  std::set<decltype(key_of(held_.front()))> waiting;
  bool moved = false;
  for (auto next = held_.begin(); next != held_.end();) {
    operation& op = *next++;
    if (op.where == memory::device && op.bytes() <= largest_eager_message && op.awaited.is_ready()) {
      move_to_host(op, *links_.device());
    }
    const bool is_prepared = op.where == memory::host || op.bytes() > largest_eager_message;
    if (is_prepared && op.awaited.is_ready() && !waiting.contains(key_of(op))) {
      held_.erase(held_.iterator_to(op));
      enter(op);
      moved = true;
    } else {
      waiting.insert(key_of(op));
    }
  }
  return moved;
}

// Copies finish in order.
bool mailbox::land() {
  const std::size_t before = outstanding_;
  while (!landing_.empty() && landing_.front().awaited.is_ready()) finish(landing_, landing_.front());
  return outstanding_ != before;
}

void mailbox::enter(operation& op) {
  correspondent& with = correspondents_[op.peer()];
  if (op.type == operation_type::send) {
    op.number = ++transfers_;
    append(with.unsent, op);
    if (op.peer() == rank_) send_to_self(with, op);
    return;
  }
  append(with.posted, op);
  const auto early = std::ranges::find(with.unmatched, op.call.tag, [](const auto& kept) { return kept.head.tag; });
  if (early == with.unmatched.end()) return;
  match(op.peer(), with, op, early->head, early->payload);
  with.unmatched.erase(early);
  --unmatched_;
}

void mailbox::send_to_self(correspondent& self, operation& send) {
  if (send.bytes() > largest_eager_message) {
    move_between(self.unsent, self.offered, send);
    return deliver(rank_, self, header_for(send, purpose::offer), {});
  }
  deliver(rank_, self, header_for(send, purpose::eager), {send.input, send.bytes()});
  finish(self.unsent, send);
}

bool mailbox::poll(operation_list& finished) {
  finished_ = &finished;
  if ((!held_.empty() && let_in()) || land()) return true;
  // It stops at the first peer with work, and begins after it next time.
  auto next = correspondents_.lower_bound(next_peer_);
  for (std::size_t left = correspondents_.size(); left > 0 && !empty(); --left, ++next) {
    if (next == correspondents_.end()) next = correspondents_.begin();
    const int peer = next->first;
    correspondent& with = next->second;
    if (peer == rank_ || std::ranges::all_of(with.lists(), &operation_list::empty)) continue;
    link* const open = blaming(peer, [&] { return link_to(peer); });
    if (open == nullptr) continue;
    const bool pushed = push(peer, with, *open);
    if (pull(peer, with, *open) || pushed) {
      next_peer_ = peer + 1;
      return true;
    }
  }
  return false;
}

bool mailbox::push(int peer, correspondent& with, link& to) {
  bool moved = blaming(peer, [&] { return push_one(peer, with); });
  if (with.in_flight.empty()) return moved;
  const std::size_t unfinished = blaming(peer, [&] { return to.unfinished_sends(); });
  for (; with.in_flight.size() > unfinished; with.in_flight.pop_front()) {
    if (with.in_flight.front() != nullptr) finish(with.flushing, *with.in_flight.front());
    moved = true;
  }
  return moved;
}

bool mailbox::push_one(int peer, correspondent& with) {
  // Sends one message of the first operation in `from`, and moves that to `next` if there is one.
  const auto send = [&](operation_list& from, purpose kind, std::size_t bytes, operation_list* next) {
    operation& op = from.front();
    const std::span<const std::byte> payload(bytes == 0 ? nullptr : op.input + op.bytes_done, bytes);
    const lending mode = kind == purpose::data ? lending::allowed : lending::forbidden;
    if (!link_to(peer, op.where)->try_send(std::bit_cast<label>(header_for(op, kind)), payload, mode)) return false;
    op.bytes_done += bytes;
    counts_.with(peer).bytes_sent += bytes;
    with.in_flight.push_back(next == &with.flushing ? &op : nullptr);
    if (next != nullptr) move_between(from, *next, op);
    return true;
  };

  if (!with.accepting.empty()) {
    const bool on_device = with.accepting.front().where == memory::device;
    return send(with.accepting, on_device ? purpose::accept_on_device : purpose::accept, 0, &with.filling);
  }
  if (!with.unsent.empty()) {
    const std::uint64_t bytes = with.unsent.front().bytes();
    return bytes <= std::min(largest_eager_message, limits_.longest_to(peer))
               ? send(with.unsent, purpose::eager, bytes, &with.flushing)
               : send(with.unsent, purpose::offer, 0, &with.offered);
  }
  if (with.streaming.empty()) return false;
  const operation& next = with.streaming.front();
  const std::uint64_t left = next.bytes() - next.bytes_done;
  return send(with.streaming, purpose::data, std::min(left, next.chunk), left <= next.chunk ? &with.flushing : nullptr);
}

bool mailbox::pull(int peer, correspondent& with, link& from) {
  // With nothing to wait for, messages stay in the link, whose flow control then holds the sender back.
  if (with.posted.empty() && with.offered.empty() && with.filling.empty()) return false;
  const envelope* const next = blaming(peer, [&] { return from.peek(); });
  if (next == nullptr) return false;
  const auto head = std::bit_cast<header>(next->label);
  if (head.kind == purpose::data) return pull_data(peer, with, head, next->size);

  const std::byte* const payload = blaming(peer, [&] { return from.borrow(); });
  if (payload == nullptr) return false;
  if (head.kind == purpose::accept || head.kind == purpose::accept_on_device) {
    const auto accepted = std::ranges::find(with.offered, head.transfer, &operation::number);
    if (accepted == with.offered.end()) raise_stray(peer);
    const bool on_devices = head.kind == purpose::accept_on_device && accepted->where == memory::device;
    const std::size_t usual = limits_.longest_to(peer);
    accepted->chunk = on_devices ? device_chunk(accepted->bytes(), usual, counts_.ranks()) : usual;
    move_between(with.offered, with.streaming, *accepted);
  } else {
    deliver(peer, with, head, {payload, next->size});
  }
  counts_.with(peer).bytes_received += next->size;
  blaming(peer, [&] { from.release(); });
  return true;
}

// Transfers arrive whole, in the order in which they were accepted.
bool mailbox::pull_data(int peer, correspondent& with, const header& head, std::size_t size) {
  if (with.filling.empty()) raise_stray(peer);
  operation& op = with.filling.front();
  if (op.number != head.transfer || size > op.bytes() - op.bytes_done) raise_stray(peer);
  const bool taken = blaming(peer, [&] {
    link& from = *link_to(peer, op.where);
    if (op.where == memory::host) return from.receive(op.output + op.bytes_done);
    const std::byte* const payload = from.borrow();
    if (payload == nullptr) return false;
    op.awaited = links_.device()->copy(op.output + op.bytes_done, {payload, size});
    from.release();
    return true;
  });
  if (!taken) return false;
  op.bytes_done += size;
  counts_.with(peer).bytes_received += size;
  if (op.bytes_done == op.bytes()) finish(with.filling, op);
  return true;
}

void mailbox::deliver(int peer, correspondent& with, const header& head, std::span<const std::byte> payload) {
  if (payload.size() > largest_eager_message) raise_stray(peer);
  const auto wanted = std::ranges::find(with.posted, head.tag, [](const operation& op) { return op.call.tag; });
  if (wanted != with.posted.end()) return match(peer, with, *wanted, head, payload);
  if (unmatched_ == most_unmatched_messages) {
    raise(errc::limit_reached,
          "{} messages are waiting for a receive with their tag; the latest is from rank {} with tag {}", unmatched_,
          peer, head.tag);
  }
  with.unmatched.push_back({head, {payload.begin(), payload.end()}});
  ++unmatched_;
}

void mailbox::match(int peer, correspondent& with, operation& receive, const header& head,
                    std::span<const std::byte> payload) {
  const auto type = static_cast<dtype>(head.type);
  if (head.count != receive.shape.count || type != receive.call.type ||
      head.element_size != receive.call.element_size) {
    throw disagreement{rank_, describe_message(receive), peer,
                       describe_transfer(true, head.count, type, rank_, head.tag)};
  }
  receive.number = head.transfer;
  if (head.kind == purpose::offer && peer != rank_) return move_between(with.posted, with.accepting, receive);
  if (head.kind == purpose::offer) {
    return take_from_self(with, receive, *std::ranges::find(with.offered, head.transfer, &operation::number));
  }
  if (payload.size() != receive.bytes()) raise_stray(peer);
  if (!payload.empty()) std::memmove(receive.output, payload.data(), payload.size());
  finish(with.posted, receive);
}

void mailbox::take_from_self(correspondent& self, operation& receive, operation& send) {
  if (receive.where == memory::host && send.where == memory::host) {
    std::memmove(receive.output, send.input, send.bytes());
  } else {
    receive.awaited = send.awaited = links_.device()->copy(receive.output, {send.input, send.bytes()});
  }
  finish(self.offered, send);
  finish(self.posted, receive);
}

void mailbox::finish(operation_list& from, operation& op) {
  if (op.device_output != nullptr) {
    op.awaited = links_.device()->copy(std::exchange(op.device_output, nullptr), op.host_copy);
  }
  if (op.awaited.is_pending()) return move_between(from, landing_, op);
  move_between(from, *finished_, op);
  --outstanding_;
}

bool mailbox::withdraw(operation& op) {
  if (op.type != operation_type::receive) return false;
  operation_list& unmatched = op.list == &held_ ? held_ : correspondents_[op.peer()].posted;
  if (op.list != &unmatched) return false;
  unmatched.erase(unmatched.iterator_to(op));
  --outstanding_;
  return true;
}

void mailbox::take_all(operation_list& taken) {
  for (operation_list* list : {&held_, &landing_}) taken.splice(taken.end(), *list);
  for (auto& [peer, with] : correspondents_) {
    for (operation_list* list : with.lists()) taken.splice(taken.end(), *list);
  }
  correspondents_.clear();
  outstanding_ = unmatched_ = 0;
}

}  // namespace rondo::detail
