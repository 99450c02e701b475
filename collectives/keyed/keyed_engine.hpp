#pragma once

#include "collectives/engine/planner.hpp"
#include "collectives/keyed/call.hpp"
#include "collectives/keyed/run_queue.hpp"
#include "collectives/messages/mailbox.hpp"

#include <deque>

namespace rondo::detail {

/// Runs the collectives that match by key, on a lane of their own: the same plans and runs as the ordered ones, in any
/// order. A failure of one travels along its plan's edges, and touches no other.
class keyed_engine {
 public:
  /// `plans` is its own, since the ordered collectives change their chunks at a moment that keys have no order with.
  keyed_engine(const mailbox::setup& given, planner plans);
  keyed_engine(const keyed_engine&) = delete;
  keyed_engine& operator=(const keyed_engine&) = delete;
  ~keyed_engine() { free_memory(); }

  channel_table& channels() noexcept { return shared_.channels; }
  /// A link to `peer` has opened.
  void add_peer(int peer) { shared_.with(peer); }

  /// Gives `op` its plan. Throws if it has none, or if its key is in use.
  void prepare(operation& op);
  void submit(operation& op);
  /// A call with `key` has failed before it began. What peers send for theirs is not for the next one.
  void note_refusal(std::uint64_t key, time_point now);
  /// Reads the channels that have not been read for a while.
  void catch_up(time_point now);
  /// As those of `mailbox`.
  bool poll(time_point now);
  time_point sweep(time_point now);
  /// Looks into `op`, which has waited long, and fails it at its deadline. Returns when it next needs to.
  time_point review(operation& op, time_point now);
  void give_up(operation& op, failure why);
  /// Has every call look again whether it can go on.
  void wake_all() noexcept;

  std::size_t size() const noexcept { return operations_.size(); }
  bool empty() const noexcept { return operations_.empty(); }
  /// The messages that it holds.
  std::size_t held() const noexcept { return shared_.inbox.size(); }

  /// For when it is empty. Returns whether the links may be closed.
  bool say_closing();

  void take_all(operation_list& taken);
  /// Comes after `take_all`, once the links are gone.
  void free_memory() noexcept;

 private:
  /// The payload of an `answer`, whose `count` is the number of the sender's call with the key, or else of its next.
  struct answer {
    signature call;
    key_state state = key_state::not_called;
    std::int32_t awaited_peer = -1;
  };

  keyed_call* find(std::uint64_t key) const noexcept;
  void wake(keyed_call& call) noexcept;
  bool advance_calls();
  void advance(keyed_call& call);
  void start_queued_calls();
  void finish(keyed_call& call);
  void fail(keyed_call& call, failure why);

  bool serve(keyed_peer& peer, std::size_t budget);
  bool take(channel& from, const message_header& head, std::size_t size);
  void on_withdrawal(const held_message& message, keyed_call* call);
  void answer_question(channel& from, const message_header& head, const keyed_call* call);
  void on_answer(const held_message& message, keyed_call& call);

  operation_list& finished_;
  planner planner_;
  keyed_call::shared_state shared_;
  std::byte token_{};

  operation_list operations_;
  std::deque<keyed_call> all_calls_;
  std::vector<keyed_call*> spare_calls_;
  std::pmr::map<std::uint64_t, keyed_call*> calls_;
  std::uint64_t calls_begun_ = 0;
  /// Those that may be able to take a step, and those that wait only for links to complete their sends.
  waiting_list<keyed_call> ready_, flushing_;
  run_queue large_calls_;
  key_history history_;
};

}  // namespace rondo::detail
