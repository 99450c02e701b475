#include "collectives/engine/engine.hpp"

namespace rondo::detail {
namespace {

// The window also ends where its runs would need more scratch memory between them than this, and twice what keeps a
// path busy. One run alone may need more.
constexpr std::size_t most_scratch = std::size_t{4} << 20U;
constexpr std::size_t most_queues = 8192;

}  // namespace

engine::engine(int rank, routes& links, statistics& counts, const message_limits& limits)
    : shared_{{links, limits}, rank, counts} {}

void engine::submit(operation& op) {
  if (op.call.form == call_form::barrier) op.input = op.output = &token_;
  if (queue_.empty()) shared_.window.oldest = shared_.window.end = op.number;
  queue_.push_back(op);
  if (next_ == nullptr) next_ = &op;
}

bool engine::poll(operation_list& finished) {
  if (queue_.empty()) return false;
  if (straight_fault_) std::rethrow_exception(straight_fault_);
  shared_.window.has_changed = false;
  shared_.budget = bytes_in_a_poll;
  poll_links();
  if (next_ != nullptr) begin_runs();
  advance_runs();
  finish_runs(finished);
  return shared_.window.has_changed;
}

void engine::begin_runs() {
  window& running = shared_.window;
  while (next_ != nullptr && shared_.budget > 0 && may_begin(*next_)) {
    if (spare_runs_.empty()) spare_runs_.push_back(std::make_unique<run>(shared_));
    if (!spare_runs_.back()->begin(*next_, std::exchange(straight_progress_, {}), shared_.ordered)) return;
    runs_[running.end % window_size] = std::move(spare_runs_.back());
    spare_runs_.pop_back();
    dependencies_.note_begun(*next_);
    running.ready.insert(running.end++);
    running.has_changed = true;
    scratch_in_use_ += run::scratch_needed(*next_);
    queues_in_use_ += next_->work->queues.size();

    next_ = next_ == &queue_.back() ? nullptr : &*std::next(queue_.iterator_to(*next_));
    next_waits_for_.reset();
  }
}

bool engine::may_begin(const operation& op) {
  const window& running = shared_.window;
  if (running.size() == 0) return true;
  if (running.size() == window_size ||
      scratch_in_use_ + run::scratch_needed(op) > most_scratch + (2 * shared_.limits.in_flight) ||
      queues_in_use_ + op.work->queues.size() > most_queues) {
    return false;
  }
  if (!next_waits_for_) next_waits_for_ = dependencies_.must_wait_until(op, running);
  return running.oldest >= *next_waits_for_;
}

void engine::poll_links() try {
  std::vector<multiplexer*>& watched = shared_.watched;
  for (std::size_t at = 0; at < watched.size();) {
    if (watched[at]->poll()) {
      ++at;
    } else {
      watched[at] = watched.back();
      watched.pop_back();
    }
  }
} catch (const stray_message& stray) {
  raise_mismatch(stray);
}

// Oldest first, so that later runs get only the time, and the room on the links, that earlier ones cannot use.
void engine::advance_runs() {
  window& running = shared_.window;
  if (running.size() > 0 && run_of(running.oldest).needs_polling()) running.ready.insert(running.oldest);
  for (std::uint64_t number = running.oldest; !running.ready.empty(); ++number) {
    number = running.ready.first_from(number);
    if (number >= running.end) return;
    run& next = run_of(number);
    const bool moved = next.advance();
    running.has_changed |= moved;
    if (!moved || next.is_finished()) running.ready.erase(number);
    if (shared_.budget <= 0) return;
  }
}

void engine::finish_runs(operation_list& finished) {
  window& running = shared_.window;
  for (; running.size() > 0 && run_of(running.oldest).is_finished(); ++running.oldest) {
    scratch_in_use_ -= run::scratch_needed(queue_.front());
    queues_in_use_ -= queue_.front().work->queues.size();
    spare_runs_.push_back(std::move(runs_[running.oldest % window_size]));
    wants_device_chunks_ = spare_runs_.back()->calls_for_device_chunks().value_or(wants_device_chunks_);
    spare_runs_.back()->end();
    finished.splice(finished.end(), queue_, queue_.begin());
  }
  // Their multiplexers have nothing left to wait for, and a straight run needs to know.
  if (queue_.empty()) std::erase_if(shared_.watched, [](multiplexer* each) { return each->try_unwatch(); });
}

void engine::raise_mismatch(const stray_message& stray) const {
  const operation& ours = queue_.front();
  const auto lag = static_cast<std::int32_t>(ours.call.number - stray.theirs.number);
  throw disagreement{
      shared_.rank,
      describe(ours.call),
      stray.peer,
      describe(stray.theirs),
      ours.number,
      lag > 0 ? claim{ours.number - lag, stray.theirs, stray.peer} : claim{ours.number, ours.call, shared_.rank}};
}

int engine::awaited_peer() const noexcept {
  return shared_.window.size() == 0 ? -1 : run_of(shared_.window.oldest).awaited_peer();
}

void engine::quiesce() noexcept {
  next_ = nullptr;
  shared_.window = {};
  shared_.watched.clear();
  shared_.ordered.clear();
}

void engine::free_scratch() noexcept {
  runs_ = {};
  spare_runs_.clear();
  shared_.memory.release();
  shared_.large_blocks.release();
}

}  // namespace rondo::detail
