#pragma once

#include "collectives/engine/statistics.hpp"
#include "collectives/messages/channel_table.hpp"
#include "collectives/messages/device_staging.hpp"
#include "collectives/messages/matcher.hpp"

namespace rondo::detail {

/// Takes `op` out of the list that it is in.
inline void move_to(operation_list& to, operation& op) {
  if (op.list != nullptr) op.list->erase(op.list->iterator_to(op));
  to.push_back(op);
  op.list = &to;
}

/// What the senders and the receivers of one mailbox share.
struct transfer_state {
  int rank;
  routes& links;
  statistics& counts;
  const message_settings& settings;
  operation_list& finished;
  channel_table channels;
  matcher unmatched{channels.memory()};
  device_staging staging{links};
  /// Those that have ended, but whose buffers the device is still using.
  operation_list awaiting_device;
  std::size_t outstanding = 0;
  time_point now;
  /// Where data goes that its receive has given up.
  std::vector<std::byte> sink;

  void finish(operation& op) {
    if (std::byte* const target = std::exchange(op.device_output, nullptr); target != nullptr && !op.outcome)
      op.awaited = links.device()->copy(target, op.host_copy);
    if (op.awaited.is_pending()) return move_to(awaiting_device, op);
    move_to(finished, op);
    --outstanding;
  }

  /// Fails `op` alone.
  void fail(operation& op, failure why) {
    op.outcome = std::make_shared<const failure>(std::move(why));
    finish(op);
  }
};

/// For people: `send of 4 x float32 to rank 2 with tag 7`.
std::string describe_message(const operation& op);
std::string describe_send(const message_header& head, int to);

/// The header of the send `op`.
message_header header_of(const operation& op, purpose kind, time_point now);

}  // namespace rondo::detail
