#include "collectives/engine/run.hpp"

#include "runtime/errors/raise.hpp"

namespace rondo::detail {
namespace {

std::size_t packed_size(const operation& op) { return op.parts.empty() ? 0 : std::bit_ceil(op.bytes()); }

std::size_t aligned_for_device(std::size_t bytes) { return boost::alignment::align_up(bytes, 256); }

}  // namespace

std::size_t run::scratch_needed(const operation& op) noexcept {
  return packed_size(op) + (op.work->plan.scratch * op.work->plan.scratch_rounds * op.call.element_size);
}

bool run::begin(operation& op, straight_progress reached, run_links& links) {
  if (!op.awaited.is_ready()) return false;
  links_ = &links;
  op_ = &op;
  work_ = op.work.get();
  device_ = op.where == memory::device ? &shared_.links.device()->arithmetic() : nullptr;

  std::byte* scratch = nullptr;
  if (const std::size_t wanted = scratch_needed(op); on_device()) {
    const std::optional<std::byte*> found = device_scratch(op, wanted);
    if (!found) return false;
    scratch = *found;
    device_->select(op.call.type, op.call.element_size, op.reduction);
  } else if (wanted > 0) {
    scratch_ = pooled_bytes(shared_.memory, wanted);
    scratch = scratch_.data();
  }
  if (op.parts.empty()) {
    // No plan writes an input, unless it is the buffer of an in-place operation.
    buffers_ = {const_cast<std::byte*>(op.input), op.output, scratch};  // NOLINT(*-const-cast)
  } else {
    buffers_ = {scratch, scratch, scratch + packed_size(op)};
    move_parts(true);
  }

  stage_ = stage::preparing;
  heard_only_devices_ = on_device();
  cursor_.reset(*work_);
  next_queue_ = 0;
  catch_up(reached);
  for (std::size_t queue = 0; queue < work_->queues.size(); ++queue) {
    const schedule::queue& line = work_->queues[queue];
    if (line.way == schedule::direction::send && !has_sent_all(queue))
      links_->link_to(line.peer).begin_sending(op.number);
  }
  return true;
}

// The device cannot read messages that were set aside before this run began, so they move in behind its scratch.
// No more will be, since a run on the device is the only one.
std::optional<std::byte*> run::device_scratch(operation& op, std::size_t bytes) {
  const auto relocate_all = [&](auto move) {
    for (const schedule::queue& line : work_->queues) {
      if (line.way == schedule::direction::receive) shared_.ordered.link_to(line.peer).relocate(op.number, move);
    }
  };
  std::size_t total = aligned_for_device(bytes);
  relocate_all([&](std::span<const std::byte> payload) {
    total += aligned_for_device(payload.size());
    return payload.data();
  });
  if (total == 0) return nullptr;
  accelerator& device = *shared_.links.device();
  std::byte* const scratch = device.scratch(total);
  if (scratch == nullptr) return std::nullopt;

  std::byte* next = scratch + aligned_for_device(bytes);
  relocate_all([&](std::span<const std::byte> payload) {
    if (!payload.empty()) op.awaited = device.copy(next, payload);
    return std::exchange(next, next + aligned_for_device(payload.size()));
  });
  return scratch;
}

void run::catch_up(straight_progress reached) {
  for (std::uint32_t number = 0; number < reached.steps; ++number) {
    cursor_.begin(number);
    cursor_.complete(number);
  }
  if (!reached.next_is_sending) return;
  cursor_.begin(reached.steps);
  const std::size_t queue = work_->rules[reached.steps].tickets.front().queue;
  links_->link_to(work_->queues[queue].peer).follow({op_->number, &cursor_, queue});
}

void run::move_parts(bool packs) {
  std::byte* packed = buffers_[static_cast<std::size_t>(space::output)];
  for (const fused_part& part : op_->parts) {
    const fold_operand from{packs ? part.input : packed, 1};
    start_job({packs ? packed : part.output.data(), {&from, 1}, part.output.size() / op_->call.element_size});
    packed += part.output.size();
  }
  shared_.budget -= static_cast<std::ptrdiff_t>(op_->bytes());
}

bool run::advance() {
  const auto device_is_idle = [&] { return !on_device() || (op_->awaited.is_ready() && device_->unfinished() == 0); };
  awaited_sender_ = awaited_receiver_ = -1;
  if (stage_ == stage::preparing && device_is_idle()) stage_ = stage::running;
  bool moved = false;
  if (stage_ == stage::running) {
    moved = step_queues();
    if (!cursor_.finished()) return moved;
    stage_ = stage::unpacking;
    if (!op_->parts.empty()) move_parts(false);
  }
  if (stage_ != stage::unpacking || !device_is_idle()) return moved;
  stage_ = stage::finished;
  return true;
}

// One step a queue in turn, so that sending, receiving and reducing interleave.
bool run::step_queues() {
  bool moved = !computing_.empty() && retire_jobs();
  const std::size_t queues = work_->queues.size();
  for (std::size_t visited = 0; visited < queues && (shared_.budget > 0 || !moved); ++visited) {
    moved |= step_queue(next_queue_);
    if (++next_queue_ == queues) next_queue_ = 0;
  }
  return moved;
}

bool run::step_queue(std::size_t queue) {
  const schedule::queue& line = work_->queues[queue];
  const bool sends = line.way == schedule::direction::send;
  if (sends && cursor_.at(queue).in_flight > 0) awaited_receiver_ = line.peer;
  if (!cursor_.has_next(queue)) return false;

  const std::uint32_t number = cursor_.next_step(queue);
  const bool is_empty = work_->plan.skips(work_->plan.steps[number], cursor_.at(queue).round);
  if (!sends) {
    if (is_empty) return skip(queue, number);
    return line.way == schedule::direction::receive ? receive(queue, number) : compute(queue, number);
  }
  if (!(is_empty ? skip(queue, number) : send(queue, number))) return false;
  if (has_sent_all(queue)) links_->link_to(line.peer).end_sending(op_->number);
  return true;
}

// A step with nothing left to do still takes its turn, since later steps wait for earlier ones through it.
bool run::skip(std::size_t queue, std::uint32_t number) {
  if (cursor_.at(queue).in_flight > 0 || !cursor_.may_begin(queue)) return false;
  cursor_.begin(number);
  cursor_.complete(number);
  return true;
}

bool run::send(std::size_t queue, std::uint32_t number) {
  const step& action = work_->plan.steps[number];
  const int peer = action.to.rank();
  run_link& to = links_->link_to(peer);
  if (!cursor_.may_begin(queue)) return false;

  const std::uint64_t round = cursor_.at(queue).round;
  const std::size_t bytes = bytes_in(action, round);
  const std::span<const std::byte> payload(bytes == 0 ? nullptr : address(action, action.operands[0].from, round),
                                           bytes);
  signature call = signature_for(action);
  if (heard_only_devices_) call.marks = signature::on_devices;
  if (!to.try_send(op_->number, call, payload, action.lend ? lending::allowed : lending::forbidden, op_->where)) {
    awaited_receiver_ = peer;
    return false;
  }
  cursor_.begin(number);
  to.follow({op_->number, &cursor_, queue});
  shared_.counts.with(peer).bytes_sent += bytes;
  charge(bytes);
  return true;
}

bool run::receive(std::size_t queue, std::uint32_t number) {
  const step& action = work_->plan.steps[number];
  const int peer = work_->queues[queue].peer;
  const std::uint64_t round = cursor_.at(queue).round;
  const std::size_t bytes = bytes_in(action, round);
  if (!has_arrived(peer, action, bytes)) {
    if (op_->key && !cursor_.may_begin(queue)) links_->link_to(peer).stop_waiting(op_->number);
    return false;
  }

  // Taking in a message whose step must wait lets its send complete, which the wait may be for.
  run_link& from = links_->link_to(peer);
  if (action.operands.size() > 1 || on_device() || !cursor_.may_begin(queue)) {
    if (from.borrow(op_->number, op_->where) != nullptr) return compute(queue, number);
  } else if (from.receive(op_->number, bytes == 0 ? nullptr : address(action, action.to, round))) {
    cursor_.begin(number);
    cursor_.complete(number);
    shared_.counts.with(peer).bytes_received += bytes;
    charge(bytes);
    return true;
  }
  awaited_sender_ = peer;
  return false;
}

// Whether this run's next message from `peer` is there. Throws unless it is the one that `action` expects.
// After a skipped call all later ones differ too, so a run throws only once no earlier one is left to do so.
bool run::has_arrived(int peer, const step& action, std::size_t bytes) {
  const envelope* const head = links_->link_to(peer).peek(op_->number);
  if (head == nullptr) {
    awaited_sender_ = peer;
    return false;
  }
  const signature theirs = signature::of(head->label);
  if (const signature ours = signature_for(action); theirs != ours) {
    if (op_->number == shared_.window.oldest)
      throw disagreement{shared_.rank, describe(ours, op_->key), peer, describe(theirs, op_->key), op_->number};
    has_seen_mismatch_ = true;
    links_->link_to(peer).stop_waiting(op_->number);
    return false;
  }
  if (head->size != bytes)
    throw link_fault{peer, make_failure(errc::protocol_error, "a message has {} bytes, not {}", head->size, bytes)};
  heard_only_devices_ = heard_only_devices_ && signature::is_marked(head->label, signature::on_devices);
  return true;
}

std::optional<bool> run::calls_for_device_chunks() const noexcept {
  // In either case it has run alone on every rank.
  return op_->hears_from_all() && (heard_only_devices_ || op_->has_device_chunks) ? std::optional(heard_only_devices_)
                                                                                  : std::nullopt;
}

bool run::compute(std::size_t queue, std::uint32_t number) {
  if (!cursor_.may_begin(queue, on_device())) return false;
  const step& action = work_->plan.steps[number];
  const std::uint64_t round = cursor_.at(queue).round;
  const std::uint64_t count = work_->plan.length_in(action, round);
  const std::size_t bytes = count * op_->call.element_size;

  std::vector<fold_operand>& operands = shared_.operands;
  operands.clear();
  for (const operand& source : action.operands) {
    if (!source.from.is_peer()) {
      operands.push_back({count == 0 ? nullptr : address(action, source.from, round), source.weight});
      continue;
    }
    const int peer = source.from.rank();
    if (peer != work_->queues[queue].peer && !has_arrived(peer, action, bytes)) return false;
    operands.push_back({links_->link_to(peer).borrow(op_->number, op_->where), source.weight});
    if (operands.back().data == nullptr) return false;
  }
  start_job({count == 0 ? nullptr : address(action, action.to, round), operands, count,
             static_cast<std::uint32_t>(shared_.counts.ranks())});
  for (const operand& source : action.operands) {
    if (!source.from.is_peer()) continue;
    links_->link_to(source.from.rank()).release(op_->number);
    shared_.counts.with(source.from.rank()).bytes_received += bytes;
  }
  charge(bytes);
  cursor_.begin(number);
  if (on_device()) {
    computing_.push_back(number);
  } else {
    cursor_.complete(number);
  }
  return true;
}

void run::start_job(const fold& job) {
  if (on_device()) return device_->start(job);
  shared_.arithmetic.run(job, op_->call.element_size, op_->kernel, reduction_access::user_function(op_->reduction));
}

bool run::retire_jobs() {
  const std::size_t done = computing_.size() - device_->unfinished();
  for (const std::uint32_t number : std::span(computing_).first(done)) cursor_.complete(number);
  computing_.erase(computing_.begin(), computing_.begin() + static_cast<std::ptrdiff_t>(done));
  return done > 0;
}

void run::charge(std::size_t bytes) noexcept {
  shared_.budget -= static_cast<std::ptrdiff_t>(std::max(bytes, min_message_cost));
}

signature run::signature_for(const step& action) const noexcept {
  signature call = op_->call;
  if (call.form == call_form::uneven && call.kind == collective::all_to_all) call.count = action.extent;
  return call;
}

std::size_t run::bytes_in(const step& action, std::uint64_t round) const noexcept {
  return work_->plan.length_in(action, round) * op_->call.element_size;
}

std::byte* run::address(const step& action, location where, std::uint64_t round) const noexcept {
  return buffers_[static_cast<std::size_t>(where.where)] +
         (work_->plan.offset_in(action, where, round) * op_->call.element_size);
}

}  // namespace rondo::detail
