#include "net/resume/resumable_link.hpp"

#include "runtime/errors/raise.hpp"

#include <bit>

namespace rondo::detail {
namespace {

constexpr std::size_t largest_batch = std::size_t{512} << 10U;
constexpr std::size_t most_messages_in_batch = 64;

std::size_t share_of_batch(std::size_t payload, std::size_t batch) noexcept {
  return std::max(message_queue::weight_of(payload), batch / most_messages_in_batch);
}

}  // namespace

resumable_link::resumable_link(std::unique_ptr<link> carrier, std::uint32_t generation, setup given)
    : carrier_(std::move(carrier)),
      generation_(generation),
      window_(given.window),
      batch_(std::min(largest_batch, window_ / 4)),
      on_break_(std::move(given.on_break)),
      owes_resume_(generation != 0),
      awaits_resume_(generation != 0),
      kept_(given.memory),
      set_aside_(given.memory) {}

// Without a goodbye the peer dials again, and learns from the answer what has become of this rank.
resumable_link::~resumable_link() {
  try {
    if (!is_over() && !has_said_goodbye_ && is_caught_up() && completed_ == handed_) tell(note::purpose::goodbye);
  } catch (const std::exception&) {
    return;
  }
}

void resumable_link::turn_down(link& carrier) noexcept try {
  carrier.try_send(std::bit_cast<label>(note{note::purpose::goodbye}), {}, lending::forbidden);
} catch (const std::exception&) {
  return;  // The peer dials again.
}

// Ends a call that has found nothing to do.
bool resumable_link::stall() {
  if (end_) throw error(*end_);
  is_awaited_ = true;
  return false;
}

void resumable_link::record_news() noexcept {
  has_news_ |= is_awaited_;
  ++steps_;
}

// Calls `use`, and returns null or false if the carrier breaks.
template <class Use>
auto resumable_link::unless_broken(Use use) -> decltype(use()) {
  try {
    return use();
  } catch (const error& trouble) {
    // Another carrier would cure neither.
    if (trouble.code() == errc::protocol_error || trouble.code() == errc::limit_reached)
      stop_reading(trouble.failure());
    record_breakage(trouble.failure());
    return decltype(use())();
  }
}

// What has arrived can still be read. It may be all that the peer, which may have closed, will ever send.
void resumable_link::record_breakage(failure cause) {
  if (breakage_) return;
  breakage_ = std::move(cause);
  unless_broken([&] { retire_sends(); });
  set_input_aside();
  record_news();
  on_break_();
}

void resumable_link::stop_reading(failure why) {
  is_reading_ = false;
  end_ = std::move(why);
  record_news();
}

void resumable_link::give_up(failure why) {
  set_input_aside();
  if (!end_) end_ = std::move(why);
  record_news();
}

std::unique_ptr<link> resumable_link::resume(std::unique_ptr<link> carrier, std::uint32_t generation) {
  if (!breakage_) unless_broken([&] { retire_sends(); });
  carrier_->abandon();
  if (carrier_->completes_on_delivery()) {
    set_input_aside();  // The peer keeps no copy of what our adapter has acknowledged, so read it all now.
    kept_.copy_references_from(completed_ - acknowledged_);
  }
  std::swap(carrier_, carrier);
  generation_ = generation;
  breakage_.reset();
  in_flight_.clear();
  delivered_ = 0;
  owes_resume_ = awaits_resume_ = true;
  is_drained_ = has_said_goodbye_ = false;
  destination_.reset();
  record_news();
  return carrier;
}

bool resumable_link::try_send(const label& head, std::span<const std::byte> payload, lending /*mode*/) {
  if (kept_.weight() >= window_) {
    set_input_aside();
  } else if (sent_since_look_ >= batch_) {
    look_for_notes();
  }
  catch_up();
  has_refused_send_ = is_over() || !is_caught_up() || kept_.weight() >= window_ ||
                      !unless_broken([&] { return hand_over(head, payload); });
  if (has_refused_send_) return stall();
  // The copy comes only now, so that the peer need not wait for it. A peer that has not spoken yet may still fail to
  // open its end, and drop what its adapter has taken.
  kept_.push(has_heard_peer_ && carrier_->completes_on_delivery() ? message_queue::reference_to(head, payload)
                                                                  : kept_.copy_of(head, payload));
  needed_ = accepted();
  ++handed_;
  sent_since_look_ += share_of_batch(payload.size(), batch_);
  return true;
}

bool resumable_link::try_send_optional(const label& head, std::span<const std::byte> payload) {
  check_delivery();  // Before this message hides it.
  const std::uint64_t needed = needed_;
  const bool is_accepted = try_send(head, payload, lending::forbidden);
  needed_ = needed;
  return is_accepted;
}

bool resumable_link::hand_over(const label& head, std::span<const std::byte> payload) {
  if (in_flight_.full()) in_flight_.set_capacity((2 * in_flight_.capacity()) + 4);
  if (!carrier_->try_send(head, payload, lending::forbidden)) return false;
  in_flight_.push_back(handed_);
  return true;
}

bool resumable_link::tell(note::purpose kind) {
  if (!hand_over(std::bit_cast<label>(note{kind, consumed_ + set_aside_.size(), consumed_}), {})) return false;
  consumed_since_note_ = 0;
  retire_sends();
  return true;
}

void resumable_link::retire_sends() {
  if (in_flight_.empty()) return;
  const std::size_t unfinished = carrier_->unfinished_sends();
  if (unfinished >= in_flight_.size()) return;
  in_flight_.erase_begin(in_flight_.size() - unfinished);
  // Until the peer has said where to resume, `handed_` counts what went to an earlier carrier.
  if (!awaits_resume_) completed_ = std::max(completed_, in_flight_.empty() ? handed_ : in_flight_.front());
  record_news();
}

std::size_t resumable_link::unfinished_sends() {
  if (completed_ < accepted()) work();
  if (completed_ < accepted()) stall();
  return accepted() - completed_;
}

// Sends what is due before any new message.
void resumable_link::catch_up() {
  if (breakage_ || is_over() || (is_caught_up() && consumed_since_note_ < batch_)) return;
  unless_broken([&] {
    if (owes_resume_ && !tell(note::purpose::resume)) return false;
    is_resume_under_way_ |= std::exchange(owes_resume_, false);
    if (awaits_resume_) next_on_carrier();
    if (awaits_resume_) return false;
    for (; handed_ < accepted(); ++handed_) {
      const message_queue::message& lost = kept_[handed_ - acknowledged_];
      is_beyond_mending_ = !lost.is_copy();
      if (is_beyond_mending_)
        raise(errc::rdma_failed, "the peer's adapter has lost a message that it had acknowledged");
      if (!hand_over(lost.head.label, lost.payload())) return false;
      record_news();
    }
    return consumed_since_note_ < batch_ || has_said_goodbye_ || tell(note::purpose::acknowledge);
  });
}

bool resumable_link::work() {
  const std::uint64_t before = steps_;
  catch_up();
  if (breakage_ || is_over()) return steps_ != before;
  return unless_broken([&] {
    retire_sends();
    return steps_ != before;
  });
}

// The user looks after a send of its own that is unfinished.
bool resumable_link::has_work() const noexcept {
  return !is_over() && !breakage_ && (!is_caught_up() || (!in_flight_.empty() && completed_ == accepted()));
}

// Hears the notes that come first, and returns the envelope of the message behind them, or null.
const envelope* resumable_link::next_on_carrier() {
  while (is_reading_) {
    const envelope* const next = carrier_->peek();
    if (next == nullptr) return nullptr;
    has_heard_peer_ = true;
    const auto said = std::bit_cast<note>(next->label);
    if (said.end != note::mark) {
      if (awaits_resume_ || (head_ && set_aside_.empty() && head_->size != next->size))
        raise(errc::protocol_error, "the peer resumed a link at the wrong message");
      if (!head_) record_news();
      return next;
    }
    if (carrier_->borrow() == nullptr) return nullptr;
    carrier_->release();
    hear(said);
  }
  return nullptr;
}

void resumable_link::hear(const note& said) {
  const bool resumes = said.kind == note::purpose::resume;
  const bool is_goodbye = said.kind == note::purpose::goodbye;
  if (said.received > handed_ || said.consumed > said.received ||
      (!is_goodbye && (said.received < known_received_ || resumes != awaits_resume_))) {
    raise(errc::protocol_error, "the peer claims to have {} of {} messages", said.received, handed_);
  }
  record_news();
  completed_ = std::max(completed_, said.received);
  if (is_goodbye) return stop_reading({errc::connection_ended, "the connection ended"});
  if (said.received > known_received_ || said.received == accepted()) ++progress_;
  known_received_ = said.received;
  for (; acknowledged_ < said.consumed; ++acknowledged_) kept_.pop();
  sent_since_look_ = 0;
  if (!resumes) return;
  awaits_resume_ = false;
  handed_ = said.received;
  for (std::uint64_t& before : in_flight_) before = handed_;
}

void resumable_link::look_for_notes() {
  sent_since_look_ = 0;
  if (!breakage_) unless_broken([&] { return next_on_carrier(); });
}

void resumable_link::set_input_aside() {
  unless_broken([&] {
    if (destination_) {
      if (!carrier_->receive(*destination_)) return;
      set_aside_.push(set_aside_.copy_of(head_->label, {*destination_, head_->size}));
      destination_.reset();
      record_news();
    }
    while (const envelope* const next = next_on_carrier()) {
      if (set_aside_.weight() >= window_) raise(errc::protocol_error, "the peer has sent more than its window");
      const std::byte* const payload = carrier_->borrow();
      if (payload == nullptr) break;
      message_queue::message copy = set_aside_.copy_of(next->label, {payload, next->size});
      carrier_->release();  // Only this says that the copy is good.
      set_aside_.push(std::move(copy));
      record_news();
    }
  });
}

const envelope* resumable_link::peek() {
  if (head_) return &*head_;
  catch_up();
  const envelope* next = set_aside_.empty() && !breakage_ ? unless_broken([&] { return next_on_carrier(); }) : nullptr;
  if (!set_aside_.empty()) next = &set_aside_[0].head;
  if (next != nullptr) return &head_.emplace(*next);
  stall();
  return nullptr;
}

bool resumable_link::receive(std::byte* destination) {
  if (destination_) destination_ = destination;
  const bool is_whole = set_aside_.empty() && !breakage_ && unless_broken([&] {
                          if (!destination_ && next_on_carrier() != nullptr) destination_ = destination;
                          return destination_ && carrier_->receive(destination);
                        });
  if (is_whole) {
    destination_.reset();
    consume();
    return true;
  }
  if (set_aside_.empty()) return stall();
  std::ranges::copy(set_aside_[0].payload(), destination);
  release();
  return true;
}

const std::byte* resumable_link::borrow() {
  if (set_aside_.empty() && !breakage_) {
    const std::byte* const lent = unless_broken([&] { return next_on_carrier() ? carrier_->borrow() : nullptr; });
    if (lent != nullptr) return lent;
  }
  if (!set_aside_.empty()) return set_aside_[0].bytes;
  stall();
  return nullptr;
}

void resumable_link::release() {
  set_aside_.empty() ? carrier_->release() : set_aside_.pop();
  consume();
}

void resumable_link::consume() {
  ++consumed_;
  consumed_since_note_ += share_of_batch(head_->size, batch_);
  head_.reset();
  catch_up();
}

wakeup resumable_link::prepare_sleep() {
  work();
  wakeup wanted = breakage_ || is_over() ? wakeup() : carrier_->prepare_sleep();
  wanted.now |= std::exchange(has_news_, false);
  is_awaited_ = false;
  return wanted;
}

void resumable_link::check_delivery() {
  if (!is_caught_up() || !(owes_messages() || is_resume_under_way_) || !carrier_->is_delivered()) return;
  delivered_ = handed_;
  is_resume_under_way_ = false;
}

bool resumable_link::is_delivered() {
  if (is_over() || is_drained_) return true;
  check_delivery();
  return !has_refused_send_ && is_caught_up() && !owes_messages() && !is_resume_under_way_;
}

bool resumable_link::drain() {
  work();
  try {
    while (!destination_ && peek() != nullptr && borrow() != nullptr) release();
  } catch (const error&) {
    return true;
  }
  is_drained_ = is_delivered();
  if (is_drained_ && !breakage_ && !has_said_goodbye_)
    has_said_goodbye_ = unless_broken([&] { return tell(note::purpose::goodbye); });
  return is_drained_;
}

link_health resumable_link::check_health(time_point now, clock::duration probe_after) {
  // A sender that has fallen idle has yet to read the last acknowledgements.
  if (kept_.weight() >= batch_) look_for_notes();
  check_delivery();  // Before the carrier sends a probe, which would hide it.
  const link_health health = carrier_->check_health(now, probe_after);
  if (health.end == link_health::ending::none && !breakage_) return health;
  set_input_aside();
  record_breakage({errc::connection_ended, "the connection ended"});
  return health;
}

}  // namespace rondo::detail
