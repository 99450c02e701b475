#include "collectives/keyed/call.hpp"

#include "collectives/control/watchdog.hpp"
#include "net/wire/wire.hpp"

namespace rondo::detail {
namespace {

// Asking a rank takes a link to it. In a larger job, each rank that is asked names the one that it waits for.
constexpr int most_ranks_asked = 64;
// So that a diagnosis fits in a message on any link.
constexpr std::size_t most_culprits_told = 64;

}  // namespace

void keyed_call::begin(operation& op, std::uint64_t number, bool may_repeat_failure) {
  op_ = &op;
  op.number = 0;
  if (op.call.form == call_form::barrier) op.input = op.output = shared_.opening_barrier.output;
  context_ = {.op = &op, .number = number};
  stage_ = stage::asking;
  may_repeat_failure_ = may_repeat_failure;
  has_asked_everyone_ = false;
}

void keyed_call::end() noexcept {
  unlink();
  run_.end();
  streams_.clear();
}

bool keyed_call::is_small() const noexcept {
  return std::max(op_->reads.size(), op_->writes.size()) <= shared_.settings.largest_small_key;
}

keyed_stream& keyed_call::link_to(int peer) {
  if (keyed_stream* const known = find(peer)) return *known;
  const message_limits& limits = shared_.runs.limits;
  const keyed_stream::setup given{context_,           shared_.now,
                                  shared_.with(peer), shared_.channels,
                                  shared_.inbox,      4 + (limits.in_flight_to(peer) / limits.longest_to(peer))};
  return streams_.try_emplace(peer, given).first->second;
}

keyed_stream* keyed_call::find(int peer) noexcept {
  const auto found = streams_.find(peer);
  return found == streams_.end() ? nullptr : &found->second;
}

bool keyed_call::is_in_step_with(int peer) noexcept {
  const keyed_stream* const stream = find(peer);
  return !may_repeat_failure_ || (stream != nullptr && stream->has_answered());
}

bool keyed_call::have_sources_answered() {
  bool have_all = true;
  for (const operation* const each : {needs_barrier() ? &shared_.opening_barrier : op_, op_}) {
    for (const schedule::queue& queue : each->work->queues) {
      if (queue.way == schedule::direction::receive) have_all &= link_to(queue.peer).await_answer();
    }
  }
  return have_all;
}

void keyed_call::begin_run(stage next) {
  stage_ = next;
  context_.opening_barrier = next == stage::opening ? &shared_.opening_barrier : nullptr;
  context_.is_small = next == stage::opening || is_small();
  for (auto& [peer, stream] : streams_) stream.begin_next_run();
  run_.begin(next == stage::opening ? shared_.opening_barrier : *op_, {}, *this);
}

bool keyed_call::advance() {
  switch (stage_) {
    case stage::asking:
      if (may_repeat_failure_ && !have_sources_answered()) return false;
      begin_run(needs_barrier() ? stage::opening : stage::running);
      return true;
    case stage::opening:
    case stage::running:
      if (!run_.advance()) return false;
      if (!run_.is_finished()) return true;
      run_.end();
      context_.has_passed_barrier |= stage_ == stage::opening;
      stage_ = stage_ == stage::opening ? stage::queued : stage::flushing;
      if (stage_ == stage::queued && is_small()) start_plan();
      return true;
    case stage::flushing:
      if (!std::ranges::all_of(streams_, [](auto& entry) { return entry.second.is_flushed(); })) return false;
      stage_ = stage::succeeded;
      return true;
    default: return false;
  }
}

void keyed_call::withdraw(const failure& why) {
  failure told = why;
  told.culprits.resize(std::min(told.culprits.size(), most_culprits_told));
  const std::vector<std::byte> diagnosis = encode(told);
  for (auto& [peer, stream] : streams_) stream.withdraw(diagnosis);
}

void keyed_call::ask_awaited() {
  for (auto& [peer, stream] : streams_) {
    if (stream.is_awaited()) stream.ask();
  }
}

void keyed_call::ask_everyone() {
  has_asked_everyone_ = true;
  const int ranks = shared_.runs.counts.ranks();
  if (ranks > most_ranks_asked) return ask_awaited();
  for (int peer = 0; peer < ranks; ++peer) {
    if (peer != shared_.runs.rank) link_to(peer).ask();
  }
}

int keyed_call::awaited_peer() const noexcept {
  const auto found = std::ranges::find_if(streams_, [](const auto& entry) { return entry.second.is_awaited(); });
  return found == streams_.end() ? -1 : found->first;
}

failure keyed_call::overdue() const {
  verdicts::absentees found;
  std::vector<int> fallen_silent;
  // If this rank was held up itself, it has asked late or not at all.
  const time_point long_ago = shared_.now - (watchdog::time_to_answer(*op_) / 2);
  for (const auto& [peer, stream] : streams_) {
    const key_state state = stream.peer_state();
    if (state == key_state::not_called) found.not_called.push_back(peer);
    if (state == key_state::failed) found.gave_up.push_back(peer);
    if (stream.owes_answer_since(long_ago)) {
      if (state == key_state::unknown) found.silent.push_back(peer);
      if (state == key_state::waiting) fallen_silent.push_back(peer);
    } else if (state == key_state::unknown && stream.is_awaited()) {
      found.not_asked.push_back(peer);
    }
  }
  // Their answers may merely be late, so they are blamed only if nobody else is.
  if (found.not_called.empty() && found.silent.empty() && found.gave_up.empty()) found.silent = fallen_silent;
  return shared_.wording.overdue(*op_, shared_.now, found, awaited_peer());
}

}  // namespace rondo::detail
