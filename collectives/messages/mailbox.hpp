#pragma once

#include "collectives/control/verdicts.hpp"
#include "collectives/messages/receiver.hpp"
#include "collectives/messages/self_delivery.hpp"
#include "collectives/messages/sender.hpp"

namespace rondo::detail {

/// Tagged sends and receives, on a lane of their own. It decides which peers to attend to, and what becomes of a call
/// that is given up, or whose peer has closed. Calls throw what fails the job: a `link_fault`, a `disagreement` or a
/// `reported_failure`.
class mailbox {
 public:
  struct setup {
    int rank;
    routes& links;
    statistics& counts;
    const message_limits& limits;
    const message_settings& settings;
    const verdicts& wording;
    /// Where it puts the operations that have ended.
    operation_list& finished;
  };

  explicit mailbox(const setup& given);
  mailbox(const mailbox&) = delete;
  mailbox& operator=(const mailbox&) = delete;
  ~mailbox() { free_memory(); }

  channel_table& channels() noexcept { return shared_.channels; }
  /// A link to `peer` has opened.
  void add_peer(int peer) { with(peer); }

  void submit(operation& op);
  /// Does a bounded amount of work for its operations, and says whether anything happened.
  bool poll(time_point now);
  /// Attends to every peer, also to those that no operation waits for. Returns when it next needs to.
  time_point sweep(time_point now);

  std::size_t size() const noexcept { return shared_.outstanding; }
  bool empty() const noexcept { return size() == 0; }

  /// Fails `op` alone, if it is a send that may, or a receive whose buffer no device is filling.
  bool give_up(operation& op, failure why);
  /// For one that may fail alone, and whose deadline has passed.
  void time_out(operation& op, time_point now);

  /// Cancels the receives that could otherwise keep a close waiting for ever: at `cancel_at` if they are being filled.
  void begin_closing(time_point cancel_at);
  /// Whether the links may be closed.
  bool is_flushed() const noexcept;

  void take_all(operation_list& taken);
  /// Comes after `take_all`, once the links are gone.
  void free_memory() noexcept;

 private:
  struct peer_queues {
    peer_queues(int peer, transfer_state& shared)
        : channel(shared.channels.to(peer)), sender(channel, shared), receiver(channel, shared) {}

    detail::channel& channel;
    message_sender sender;
    message_receiver receiver;
    /// The unmatched receives that name this peer.
    operation_list posted;

    std::array<operation_list*, 6> lists() noexcept {
      const auto [unsent, offered, streaming, flushing] = sender.lists();
      return {unsent, offered, streaming, flushing, &posted, &receiver.filling()};
    }
  };

  peer_queues& with(int peer) { return peers_.try_emplace(peer, peer, shared_).first->second; }
  void catch_up_for(const operation& receive);
  void enter(operation& op);
  bool finish_device_copies();
  bool read(peer_queues& peer, std::size_t budget);
  bool serve(peer_queues& peer, std::size_t budget);
  bool review_end(peer_queues& peer);
  bool review_closing(peer_queues& peer);
  void fail_alone_or_throw(operation& op, const failure& why);
  void cancel_for_close(operation& receive);
  void cancel_endless_receives(operation_list& among);
  void fail_for_closed_peer(operation& send);

  const verdicts& verdicts_;
  transfer_state shared_;
  std::map<int, peer_queues> peers_;
  int next_peer_ = 0;
  self_delivery self_{shared_};
  operation_list posted_for_any_, posted_for_self_;
  bool is_closing_ = false;
  time_point cancel_at_ = never;
};

}  // namespace rondo::detail
