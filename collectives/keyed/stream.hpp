#pragma once

#include "collectives/engine/run_link.hpp"
#include "collectives/keyed/inbox.hpp"
#include "collectives/keyed/key_history.hpp"
#include "collectives/messages/channel_table.hpp"

namespace rondo::detail {

using unlinking_hook = boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
/// A list that its members leave when they are destroyed.
template <class T>
using waiting_list = boost::intrusive::list<T, boost::intrusive::constant_time_size<false>>;

/// What the streams of a keyed call know of it.
struct call_context {
  const operation* op = nullptr;
  std::uint64_t number = 0;
  /// The barrier that is running in the call's stead, or null.
  const operation* opening_barrier = nullptr;
  /// Whether the present run may send unasked.
  bool is_small = false;
  /// Its opening barrier is over, so all ranks have made the call.
  bool has_passed_barrier = false;
};

/// Thrown for a peer that a keyed call still needs, and that has closed.
struct peer_closed {
  int peer;
};

/// The same for one whose counterpart of the call has failed.
struct peer_gave_up {
  int peer;
};

/// The channel to one peer, and the calls that wait for it.
struct keyed_peer {
  struct entry : unlinking_hook {
    std::uint64_t key = 0;
  };

  detail::channel& channel;
  /// Those that wait for room or credit.
  waiting_list<entry> blocked;
  /// Those that wait for anything. While there are none, polls leave the channel unread, which saves a system call.
  waiting_list<entry> readers;
};

/// What one keyed call and its counterpart on one peer say to each other. It copies both ways, so a call can end at any
/// time, and one that waits holds up no other.
///
/// A small run sends eagerly while there is credit, with its signature before each payload. Otherwise it makes an
/// offer, which is the signature alone, and the peer's run then allows it a window of messages at a time.
class keyed_stream final : public run_link {
 public:
  struct setup {
    const call_context& call;
    const time_point& now;
    keyed_peer& peer;
    channel_table& channels;
    keyed_inbox& inbox;
    /// In messages.
    std::uint64_t window;
  };

  explicit keyed_stream(const setup& given) noexcept : given_(given) { blocked_.key = key(); }

  void begin_sending(std::uint64_t /*run*/) noexcept override { is_destination_ = true; }
  bool try_send(std::uint64_t run, signature call, std::span<const std::byte> payload, lending mode,
                memory kind) override;
  void follow(const sender& begun) override { begun.cursor->complete_oldest(begun.queue); }
  const envelope* peek(std::uint64_t run) override;
  const std::byte* borrow(std::uint64_t /*run*/, memory /*kind*/) override { return payload_.data(); }
  bool receive(std::uint64_t run, std::byte* destination) override;
  void release(std::uint64_t run) override;
  void stop_waiting(std::uint64_t run) noexcept override;

  std::uint64_t key() const noexcept { return given_.call.op->key.value_or(0); }
  /// The call goes on from its opening barrier to its own plan.
  void begin_next_run() noexcept { run_ = {}; }
  /// Whether the link has completed all that was sent.
  bool is_flushed();

  /// For the peer's `accept`.
  void allow(const message_header& head) noexcept;
  /// Whether this `data` is what it has allowed.
  bool expects(const message_header& head) const noexcept { return run_.offer && run_.offer->number == head.number; }

  /// Asks where the peer stands with the key, unless an answer is still to come. False if there is no room to.
  bool ask();
  /// The same until the peer has answered once.
  bool await_answer();
  void note_answer(key_state state) noexcept;
  /// The peer's answer, or `waiting` once a message has shown that it has called.
  key_state peer_state() const noexcept {
    const bool has_called = peers_call_ != 0 || given_.call.has_passed_barrier;
    return has_called && answer_ <= key_state::not_called ? key_state::waiting : answer_;
  }
  bool has_answered() const noexcept { return answer_ != key_state::unknown; }
  /// Whether a question from before `time` has had no answer, or has found a channel that has not moved since.
  bool owes_answer_since(time_point time) const noexcept;
  /// Whether the call last found that it could not go on without the peer.
  bool is_awaited() const noexcept { return awaits_message_ || awaits_sending_; }
  /// The number of the peer's call, or 0 until a message has shown it.
  std::uint64_t peers_call() const noexcept { return peers_call_; }

  /// Tells the peer that the call has failed, if it may hold something of it, or be waiting for it.
  void withdraw(std::span<const std::byte> diagnosis);

 private:
  struct accepted_offer {
    std::uint64_t number;
    signature call;
  };
  /// The counts are of the messages that follow an offer.
  struct run_state {
    bool has_offered = false;
    std::uint64_t sent = 0;
    std::uint64_t may_send = 0;
    std::optional<accepted_offer> offer;
    std::uint64_t taken = 0;
    std::uint64_t allowed = 0;
  };

  message_header header_for(purpose kind) const noexcept;
  void post(purpose kind, std::span<const std::byte> first, std::span<const std::byte> second = {});
  bool wait_for_room();
  void wait_for_peer();
  void start_reading() noexcept;
  void stop_reading_if_idle() noexcept;
  signature checked(signature theirs) const;
  void pop() noexcept;
  void allow_more();

  setup given_;
  channel& channel_ = given_.peer.channel;
  keyed_peer::entry blocked_, reader_;
  run_state run_;
  /// Each message says its position, so that none is taken for an earlier one that has expired.
  std::uint64_t posted_ = 0;
  std::uint64_t popped_ = 0;
  bool is_destination_ = false;
  /// The channel's count at the latest message, or 0.
  std::uint64_t last_message_ = 0;
  bool awaits_sending_ = false;

  std::uint64_t peers_call_ = 0;
  envelope head_{};
  std::span<const std::byte> payload_;
  bool awaits_message_ = false;

  key_state answer_ = key_state::unknown;
  /// When it first tried to ask, or `never` once that is answered.
  time_point asked_at_ = never;
  bool has_sent_question_ = false;
  std::uint64_t completed_when_asked_ = 0;
  bool was_asked_after_barrier_ = false;
  /// The peer's call has ended, and all that it sent has arrived.
  bool has_peer_finished_ = false;
};

}  // namespace rondo::detail
