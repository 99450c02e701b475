#include "collectives/messages/transfer_state.hpp"

#include <fmt/core.h>

namespace rondo::detail {

std::string describe_send(const message_header& head, int to) {
  return fmt::format("send of {} x {} to rank {} with tag {}", head.count, to_string(head.type), to, head.subject);
}

std::string describe_message(const operation& op) {
  if (op.type == operation_type::send) return describe_send(header_of(op, purpose::offer, op.started), op.peer());
  const std::string size = fmt::format("{} x {}", op.shape.count, to_string(op.call.type));
  return fmt::format("recv of {} from {} with {}",
                     op.size_rule == size_rule::exact     ? size
                     : op.size_rule == size_rule::at_most ? "up to " + size
                                                          : "any size",
                     op.peer() == any_source ? "any rank" : fmt::format("rank {}", op.peer()),
                     op.takes_any_tag ? "any tag" : fmt::format("tag {}", op.call.tag));
}

message_header header_of(const operation& op, purpose kind, time_point now) {
  message_header head{.subject = op.call.tag,
                      .count = op.shape.count,
                      .number = op.number,
                      .element_size = static_cast<std::uint16_t>(op.call.element_size),
                      .type = op.call.type,
                      .kind = kind};
  if (op.fails_alone) head.expire_at(op.deadline, now);
  return head;
}

}  // namespace rondo::detail
