#include "runtime/verbs/completion_queue.hpp"

#include <algorithm>
#include <array>

namespace rondo::detail::verbs {

completion_queue::inbox::inbox(std::shared_ptr<completion_queue> shared, std::uint32_t capacity)
    : shared_(std::move(shared)), capacity_(capacity) {
  waiting_.reserve(capacity);
  taken_.reserve(capacity);
  const std::lock_guard lock(shared_->mutex_);
  home_ = &shared_->segment_with_room(capacity);
  serial_ = ++shared_->last_serial_;
  shared_->inboxes_.emplace(serial_, this);
  home_->free_entries -= capacity;
}

completion_queue::inbox::~inbox() {
  if (shared_->channel_.get_deleter().is_inherited()) return;
  const std::lock_guard lock(shared_->mutex_);
  shared_->inboxes_.erase(serial_);
  shared_->poll();  // Some adapters leave a destroyed queue pair's completions in the queue.
  home_->free_entries += capacity_;
}

std::span<const ibv_wc> completion_queue::inbox::take() {
  taken_.clear();
  const std::lock_guard lock(shared_->mutex_);
  shared_->poll();
  std::swap(taken_, waiting_);
  if (std::exchange(filled_in_, 0) == shared_->period_) --shared_->newly_filled_inboxes_;
  return taken_;
}

ibv_cq* completion_queue::inbox::queue() const noexcept { return home_->queue.get(); }

completion_queue::completion_queue(std::shared_ptr<device> adapter)
    : adapter_(std::move(adapter)),
      channel_(own(ibv().create_comp_channel(adapter_->context()), ibv().destroy_comp_channel, adapter_->name(),
                   "making a completion channel")),
      channel_descriptor_(channel_->fd) {}

completion_queue::segment& completion_queue::segment_with_room(std::uint32_t entries) {
  const auto found = std::ranges::find_if(segments_, [&](const segment& each) { return each.free_entries >= entries; });
  if (found != segments_.end()) return *found;
  // Providers add one entry, and round up to a power of two.
  const std::uint32_t wanted = (2048U << std::min<std::size_t>(2 * segments_.size(), 8)) - 1;
  const std::uint32_t size = std::max(entries, std::min(wanted, adapter_->most_completions()));
  handle<ibv_cq> queue = own(ibv().create_cq(adapter_->context(), static_cast<int>(size), nullptr, channel_.get(), 0),
                             ibv().destroy_cq, adapter_->name(), "making a completion queue");
  if (const int number = ::ibv_req_notify_cq(queue.get(), 0)) raise_verbs(adapter_->name(), "arming a queue", number);
  return segments_.emplace_back(segment{std::move(queue), size});
}

void completion_queue::poll() {
  constexpr int batch_size = 16;
  std::array<ibv_wc, batch_size> batch;  // NOLINT(*-member-init): this is the hot path.
  for (const segment& each : segments_) {
    for (int found = batch_size; found == batch_size;) {
      found = ::ibv_poll_cq(each.queue.get(), batch_size, batch.data());
      if (found < 0) return record_fault(verbs_failure(adapter_->name(), "polling a completion queue", EIO));
      for (const ibv_wc& completion : std::span(batch).first(found)) {
        const auto owner = inboxes_.find(completion.wr_id >> 32U);
        if (owner == inboxes_.end()) continue;
        owner->second->waiting_.push_back(completion);
        if (std::exchange(owner->second->filled_in_, period_) != period_) ++newly_filled_inboxes_;
      }
    }
  }
}

// Each segment is armed when it is made, and again after each of its events.
void completion_queue::arm() {
  const std::lock_guard lock(mutex_);
  ibv_cq* source = nullptr;
  void* unused = nullptr;
  // Bounded, since each turn asks for another event.
  for (std::size_t left = segments_.size(); left > 0; --left) {
    if (ibv().get_cq_event(channel_.get(), &source, &unused) != 0) {
      if (errno != EAGAIN) record_fault(verbs_failure(adapter_->name(), "reading a completion channel", errno));
      return;
    }
    ibv().ack_cq_events(source, 1);
    if (const int number = ::ibv_req_notify_cq(source, 0))
      return record_fault(verbs_failure(adapter_->name(), "arming a queue", number));
  }
}

bool completion_queue::take_news() {
  const std::lock_guard lock(mutex_);
  poll();
  ++period_;
  return std::exchange(newly_filled_inboxes_, 0) > 0 || std::exchange(is_fault_new_, false);
}

void completion_queue::fail(failure cause) {
  const std::lock_guard lock(mutex_);
  record_fault(std::move(cause));
}

void completion_queue::record_fault(failure cause) {
  if (has_fault_) return;
  fault_ = std::move(cause);
  has_fault_ = is_fault_new_ = true;
}

}  // namespace rondo::detail::verbs
