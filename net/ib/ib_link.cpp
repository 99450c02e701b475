#include "net/ib/ib_link.hpp"

#include "net/socket/system_calls.hpp"
#include "runtime/os/copy.hpp"

#include <sys/socket.h>

namespace rondo::detail {

ib_link::ib_link(std::vector<rail> rails, std::shared_ptr<verbs::completion_set> completions,
                 const ib_sender::setup& given)
    : completions_(std::move(completions)),
      largest_message_(given.shape.largest_message),
      rails_(std::move(rails)),
      receiver_(rails_, given.shape, given.rings),
      sender_(rails_, receiver_, given) {}

ib_link::~ib_link() {
  say_farewell();
  rails_.clear();  // The queue pairs end before the memory that they use.
}

std::string ib_link::describe() const {
  std::string text;
  for (const rail& each : rails_) text += (text.empty() ? "" : ", and on ") + each.describe();
  return text;
}

template <class Work>
void ib_link::guarded(Work work) noexcept {
  try {
    work();
  } catch (...) {
    fail(current_failure());
  }
}

// One request fails and the rest are flushed, but its completion need not be the first.
void ib_link::fail(failure cause, bool is_flush) noexcept {
  if (fault_ && (is_flush || !fault_is_a_flush_)) return;
  fault_ = std::move(cause);
  fault_is_a_flush_ = is_flush;
  receiver_.stop();
}

bool ib_link::try_send(const label& head, std::span<const std::byte> payload, lending /*mode*/) {
  if (payload.size() > largest_message_)
    raise(errc::invalid_argument, "a message of {} bytes is too long for its link", payload.size());
  bool is_sent = false;
  const auto try_once = [&] {
    is_sent = !has_ended() && sender_.try_send({head, static_cast<std::uint32_t>(payload.size())}, payload);
  };
  guarded([&] {
    try_once();
    if (is_sent) return;
    poll();
    try_once();
    if (!is_sent && !has_ended()) sender_.ask_for_room(payload.size());
  });
  if (!is_sent && has_ended()) raise_end();
  shown_.refused_at = is_sent ? std::nullopt : std::optional(completions_taken_);
  return is_sent;
}

std::size_t ib_link::unfinished_sends() {
  const auto unfinished = [&] { return sender_.sent() - sender_.completed(); };
  if (unfinished() > 0) poll();
  // An acknowledgement may be lost as the peer ends. Its farewell then says what arrived.
  if (unfinished() > 0 && fault_) listen();
  if (unfinished() > 0 && has_ended()) raise_end();
  shown_.completed = sender_.completed();
  return unfinished();
}

const envelope* ib_link::peek() {
  if (receiver_.front() == nullptr) poll();
  if (const ib_receiver::message* const next = receiver_.front()) return &next->head;
  if (fault_ || (peers_farewell_ && receiver_.consumed() >= peers_farewell_->delivered)) raise_end();
  return nullptr;
}

bool ib_link::receive(std::byte* destination) {
  copy_bytes(destination, receiver_.front()->payload, receiver_.front()->head.size);
  release();
  return true;
}

void ib_link::release() {
  guarded([&] {
    receiver_.pop();
    send_notices();
  });
}

// It goes on after a fault, since the peer counts on all that this end's adapters have acknowledged.
void ib_link::poll() noexcept {
  for (std::size_t rail_index = 0; rail_index < rails_.size(); ++rail_index) {
    verbs::queue_pair& queues = rails_[rail_index].queues();
    for (const ibv_wc& completion : queues.poll()) guarded([&] { take(rail_index, completion); });
    if (fault_) continue;
    if (std::optional<failure> reported = queues.reported_failure()) fail(std::move(*reported));
  }
  sender_.complete_sends();
  guarded([&] { send_notices(); });
}

void ib_link::take(std::size_t rail_index, const ibv_wc& completion) {
  ++completions_taken_;
  const bool is_receive = verbs::queue_pair::is_receive(completion);
  if (completion.status == IBV_WC_SUCCESS)
    return is_receive ? take_arrival(rail_index, completion) : rails_[rail_index].retire(completion);
  const bool is_flush = completion.status == IBV_WC_WR_FLUSH_ERR;
  if (fault_ && is_flush) return;
  fail(rails_[rail_index].queues().diagnose(completion, is_receive ? "a receive" : "a send"), is_flush);
}

void ib_link::take_arrival(std::size_t rail_index, const ibv_wc& completion) {
  const immediate header = immediate_of(completion);
  sender_.add_credit(header.credit);
  const auto read_notice = [&](auto& contents) {
    receiver_.take_notice(rail_index, completion, std::as_writable_bytes(std::span(&contents, 1)));
  };
  using enum immediate::purpose;
  switch (header.kind) {
    case message_in_slot:
    case message_in_ring: return receiver_.take_message(rail_index, completion, header);
    case credit: return receiver_.take_notice(rail_index, completion, {});
    case ring_request: return read_notice(ring_request_.emplace());
    case ring_grant: {
      detail::ring_grant granted;
      read_notice(granted);
      return sender_.take_grant(granted);
    }
  }
  raise(errc::protocol_error, "an RDMA message is of no known kind");
}

void ib_link::send_notices() {
  if (has_ended()) return;
  if (ring_request_ && sender_.has_room_for_notice()) {
    sender_.send_grant(receiver_.grant_ring(*ring_request_));
    ring_request_.reset();
  }
  if (receiver_.is_credit_due() && sender_.has_room_for_notice()) sender_.send_credit();
}

wakeup ib_link::prepare_sleep() {
  listen();
  poll();
  const bool is_quiet = completions_->prepare_sleep();
  return {.now = take_news() || !is_quiet,
          .readable = {completions_->file(), peers_farewell_ ? -1 : connection_.get()}};
}

bool ib_link::take_news() noexcept {
  const auto before =
      std::exchange(shown_, {receiver_.received(), sender_.completed(), shown_.refused_at, has_ended()});
  if (shown_.refused_at) shown_.refused_at = completions_taken_;
  return (shown_.received != before.received && receiver_.front() != nullptr) || shown_.completed != before.completed ||
         shown_.refused_at != before.refused_at || shown_.has_ended != before.has_ended;
}

bool ib_link::drain() {
  listen();
  if (!is_delivered() && !has_ended()) return false;
  say_farewell();
  return true;
}

// Every request is acknowledged by the peer's adapter, however busy its process, so only the path can be silent.
link_health ib_link::check_health(time_point now, clock::duration /*probe_after*/) {
  listen();
  poll();
  link_health health;
  for (std::size_t index = 0; index < rails_.size(); ++index) {
    const rail& each = rails_[index];
    sign_of_life& last = signs_of_life_[index];
    if (each.retired() == each.posted() || each.retired() != last.retired) last.when = never;
    if (each.retired() < each.posted()) last = {std::min(last.when, now), each.retired()};
    health.silence = std::max(health.silence, now - std::min(last.when, now));
  }
  using enum link_health::ending;
  health.end = peers_farewell_ && !was_reset_ ? orderly : has_ended() ? abrupt : none;
  return health;
}

bool ib_link::is_delivered() {
  poll();
  return sender_.completed() == sender_.sent();
}

void ib_link::abandon() noexcept {
  for (const rail& each : rails_) each.queues().stop();
  fail({errc::connection_ended, "the connection was abandoned"});
  said_farewell_ = true;
  reset_on_close(connection_.get());
}

void ib_link::listen() noexcept {
  if (peers_farewell_) return;
  farewell counts;
  const ssize_t got = uninterrupted([&] { return ::recv(connection_.get(), &counts, sizeof counts, MSG_DONTWAIT); });
  if (got < 0 && errno == EAGAIN) return;
  peers_farewell_ = got == sizeof counts ? counts : farewell{};
  was_reset_ = got < 0;
  poll();
  sender_.complete_sends(peers_farewell_->received);
}

void ib_link::say_farewell() noexcept {
  if (std::exchange(said_farewell_, true) || !connection_) return;
  const farewell counts{receiver_.received(), sender_.completed()};
  ::send(connection_.get(), &counts, sizeof counts, MSG_DONTWAIT | MSG_NOSIGNAL);
}

// A peer that has ended explains any failure of a queue pair.
void ib_link::raise_end() {
  listen();
  if (peers_farewell_ && !(fault_ && was_reset_)) raise(errc::connection_ended, "the connection ended");
  throw error(*fault_);
}

}  // namespace rondo::detail
