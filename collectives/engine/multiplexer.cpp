#include "collectives/engine/multiplexer.hpp"

namespace rondo::detail {

// Even where a link holds nothing in flight, one run has about four messages under way.
multiplexer::multiplexer(int peer, shared_state& shared)
    : peer_(peer),
      shared_(shared),
      overtaking_limit_((4 * weight_of(shared.limits.longest_to(peer))) + shared.limits.in_flight_to(peer)),
      set_aside_(&shared.memory) {}

bool multiplexer::is_open() {
  return blaming(peer_, [&] { return shared_.links.use({peer_, lane::collective}, memory::host); }) != nullptr;
}

void multiplexer::sleep(run_set& sleepers, std::uint64_t run) {
  shared_.window.has_changed |= sleepers.insert(run);
  watch();
}

void multiplexer::watch() {
  if (!std::exchange(is_watched_, true)) shared_.watched.push_back(this);
}

void multiplexer::begin_sending(std::uint64_t run) noexcept {
  if (senders_.empty()) first_sender_ = run;
  senders_.insert(run);
}

void multiplexer::end_sending(std::uint64_t run) noexcept {
  senders_.erase(run);
  if (run != first_sender_) return;
  first_sender_ = senders_.empty() ? shared_.window.end : senders_.first_from(run);
  // What the runs up to the new `first_sender_` have sent no longer overtakes anything, so stop counting it.
  while (overtaking_ > 0 && run < first_sender_)
    overtaking_ -= std::exchange(overtaking_by_run_[++run % window_size], 0);
}

bool multiplexer::try_send(std::uint64_t run, signature call, std::span<const std::byte> payload, lending mode,
                           memory kind) {
  const std::size_t weight = run == first_sender_ ? 0 : weight_of(payload.size());
  if (weight > 0) call.marks |= signature::overtakes;
  const bool has_turn = awaiting_room_.empty() || awaiting_room_.first_from(shared_.window.oldest) >= run;
  if (!has_turn || overtaking_ + weight > overtaking_limit_ || !is_open() ||
      !on_link(kind, [&](link& to) { return to.try_send(call.to_label(), payload, mode); })) {
    sleep(awaiting_room_, run);
    return false;
  }
  awaiting_room_.erase(run);
  overtaking_by_run_[run % window_size] += weight;
  overtaking_ += weight;
  return true;
}

void multiplexer::follow(const sender& begun) {
  if (in_flight_.full()) in_flight_.set_capacity((2 * in_flight_.capacity()) + 4);
  in_flight_.push_back(begun);
  retire_sends();
  if (!in_flight_.empty()) watch();
}

void multiplexer::retire_sends() {
  const std::size_t unfinished = on_link(memory::host, [](link& to) { return to.unfinished_sends(); });
  for (; in_flight_.size() > unfinished; in_flight_.pop_front()) {
    const sender& done = in_flight_.front();
    done.cursor->complete_oldest(done.queue);
    shared_.window.ready.insert(done.run);
    shared_.window.has_changed = true;
  }
}

bool multiplexer::read_head() {
  if (head_) return true;
  const envelope* const next =
      found_nothing_ || !is_open() ? nullptr : on_link(memory::host, [](link& from) { return from.peek(); });
  found_nothing_ = next == nullptr;
  if (found_nothing_) return false;
  head_ = *next;
  // A label has only the low bits of the number.
  const std::uint64_t oldest = shared_.window.oldest;
  head_run_ =
      oldest + static_cast<std::int32_t>(signature::of(next->label).number - static_cast<std::uint32_t>(oldest));
  return true;
}

multiplexer::kept_messages::iterator multiplexer::kept_for(std::uint64_t run) {
  const auto first = set_aside_.lower_bound(run);
  return first != set_aside_.end() && first->first == run ? first : set_aside_.end();
}

const envelope* multiplexer::peek(std::uint64_t run) {
  if (const auto kept = kept_for(run); kept != set_aside_.end()) return &kept->second.head;
  if (read_head() && head_run_ == run) return &*head_;
  sleep(awaiting_message_, run);
  return nullptr;
}

const std::byte* multiplexer::borrow(std::uint64_t run, memory kind) {
  if (const auto kept = kept_for(run); kept != set_aside_.end()) return kept->second.payload;
  const std::byte* const payload = on_link(kind, [](link& from) { return from.borrow(); });
  payload == nullptr ? sleep(awaiting_message_, run) : stop_waiting(run);
  return payload;
}

bool multiplexer::receive(std::uint64_t run, std::byte* destination) {
  if (const auto kept = kept_for(run); kept != set_aside_.end()) {
    copy_bytes(destination, kept->second.payload, kept->second.head.size);
    release(run);
    return true;
  }
  // A run that has half a message stays among those that wait, which keeps the rest from being set aside.
  if (!on_link(memory::host, [&](link& from) { return from.receive(destination); })) {
    sleep(awaiting_message_, run);
    return false;
  }
  stop_waiting(run);
  head_.reset();
  return true;
}

void multiplexer::release(std::uint64_t run) {
  if (const auto kept = kept_for(run); kept != set_aside_.end()) {
    set_aside_weight_ -= weight_of(kept->second.head.size);
    set_aside_.erase(kept);
    return;
  }
  on_link(memory::host, [](link& from) { from.release(); });
  head_.reset();
}

bool multiplexer::poll() {
  window& runs = shared_.window;
  if (!set_aside_.empty() && set_aside_.begin()->first < runs.oldest)
    throw stray_message{peer_, signature::of(set_aside_.begin()->second.head.label)};

  if (!in_flight_.empty()) retire_sends();
  if (!awaiting_room_.empty()) runs.ready.insert(awaiting_room_.first_from(runs.oldest));
  found_nothing_ = false;
  if (!awaiting_message_.empty() && read_head()) route_head();
  return !try_unwatch();
}

bool multiplexer::try_unwatch() noexcept {
  is_watched_ =
      !in_flight_.empty() || !awaiting_room_.empty() || !awaiting_message_.empty() || head_ || !set_aside_.empty();
  found_nothing_ = found_nothing_ && is_watched_;
  return !is_watched_;
}

// Wakes the run that the next message is for, or gets that message out of the way of an older run.
void multiplexer::route_head() {
  window& runs = shared_.window;
  const std::uint64_t waiter = awaiting_message_.first_from(runs.oldest);
  const auto stray = [&] { return stray_message{peer_, signature::of(head_->label)}; };
  if (static_cast<std::int64_t>(head_run_ - runs.oldest) < 0) throw stray();
  const bool is_awaited = head_run_ < runs.end && awaiting_message_.contains(head_run_);
  // Unless it overtook, the peer has sent all that it will for earlier runs.
  if (head_run_ > waiter && !signature::is_marked(head_->label, signature::overtakes)) {
    if (waiter == runs.oldest) throw stray();
    return;
  }
  if (is_awaited) runs.ready.insert(head_run_);
  if (is_awaited || head_run_ < waiter) return;

  const std::size_t weight = weight_of(head_->size);
  if (set_aside_weight_ + weight > overtaking_limit_) {
    // All that is set aside has overtaken what the oldest run waits for, and the peer never lets this much do so.
    if (waiter == runs.oldest) throw stray();
    return;
  }
  const std::byte* const payload = on_link(memory::host, [](link& from) { return from.borrow(); });
  if (payload == nullptr) return;
  pooled_bytes copy(shared_.memory, std::max(head_->size, 1U));
  std::byte* const kept = copy.data();
  copy_bytes(kept, payload, head_->size);
  on_link(memory::host, [](link& from) { from.release(); });
  set_aside_.emplace(head_run_, kept_message{*head_, std::move(copy), kept});
  set_aside_weight_ += weight;
  head_.reset();
  runs.has_changed = true;
}

}  // namespace rondo::detail
