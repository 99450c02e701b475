#pragma once

#include "collectives/engine/operation.hpp"
#include "collectives/engine/statistics.hpp"
#include "net/link/message_limits.hpp"

#include <algorithm>
#include <deque>
#include <map>

namespace rondo::detail {

/// Tagged sends and receives, on a lane of their own. Between two ranks, those with one tag match in order.
///
/// A small message is sent at once, and kept by the receiver until it is wanted. A large one is offered first, and
/// follows once a receive has accepted it, so it is never buffered and never holds up other tags for long.
/// A small message in device memory travels as its copy on the host.
class mailbox {
 public:
  static constexpr std::size_t largest_eager_message = 8192;
  static constexpr std::size_t most_unmatched_messages = 8192;

  mailbox(int rank, routes& links, statistics& counts, const message_limits& limits);

  void submit(operation& op, operation_list& finished);

  /// As `engine::poll`. Throws `limit_reached` too.
  bool poll(operation_list& finished);

  std::size_t size() const noexcept { return outstanding_; }
  bool empty() const noexcept { return outstanding_ == 0; }

  /// Takes `op` out if it is a receive that nothing has matched.
  bool withdraw(operation& op);

  void take_all(operation_list& taken);

 private:
  enum class purpose : std::uint16_t { eager, offer, accept, accept_on_device, data };

  struct header {
    std::uint64_t tag;
    std::uint64_t count;
    /// Names the offer, in the messages that follow from it.
    std::uint64_t transfer;
    std::uint32_t element_size;
    purpose kind;
    std::uint16_t type;
  };

  struct unmatched_message {
    header head;
    std::vector<std::byte> payload;
  };

  struct correspondent {
    // A send goes through these in order.
    operation_list unsent, offered, streaming;
    /// For each message that the link has accepted and not completed: the send that it ends, if any.
    std::deque<operation*> in_flight;
    operation_list flushing;
    // A receive goes through these.
    operation_list posted, accepting, filling;
    std::deque<unmatched_message> unmatched;

    std::array<operation_list*, 7> lists() {
      return {&unsent, &offered, &streaming, &flushing, &posted, &accepting, &filling};
    }
  };

  void enter(operation& op);
  bool let_in();
  bool land();
  link* link_to(int peer, memory kind = memory::host) { return links_.use({peer, lane::point_to_point}, kind); }
  bool push(int peer, correspondent& with, link& to);
  bool push_one(int peer, correspondent& with);
  bool pull(int peer, correspondent& with, link& from);
  bool pull_data(int peer, correspondent& with, const header& head, std::size_t size);
  void deliver(int peer, correspondent& with, const header& head, std::span<const std::byte> payload);
  void match(int peer, correspondent& with, operation& receive, const header& head, std::span<const std::byte> payload);
  void take_from_self(correspondent& self, operation& receive, operation& send);
  void send_to_self(correspondent& self, operation& send);
  void finish(operation_list& from, operation& op);
  static header header_for(const operation& op, purpose kind);

  int rank_;
  routes& links_;
  statistics& counts_;
  const message_limits& limits_;
  std::map<int, correspondent> correspondents_;
  /// Those that wait for the device before they begin, or for an earlier one that does; and before they end.
  operation_list held_, landing_;
  operation_list* finished_ = nullptr;
  std::size_t outstanding_ = 0;
  std::size_t unmatched_ = 0;
  std::uint64_t transfers_ = 0;
  int next_peer_ = 0;
};

/// For people: `send of 4 x float32 to rank 2 with tag 7`.
std::string describe_message(const operation& op);

}  // namespace rondo::detail
