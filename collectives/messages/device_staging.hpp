#pragma once

#include "collectives/engine/operation.hpp"

#include <set>

namespace rondo::detail {

/// A message in device memory of up to this many bytes travels as its copy on the host.
inline constexpr std::size_t largest_copy_on_host = 8192;

/// Holds sends and receives back until the device is ready for them. Those that could be for one message keep their
/// order.
class device_staging {
 public:
  explicit device_staging(routes& links) noexcept : links_(links) {}

  operation_list& held() noexcept { return held_; }

  /// Calls `enter` with each that is ready, which must take it out of `held`. False if there was none.
  template <class Enter>
  bool let_in(Enter enter) {
    std::set<std::tuple<operation_type, int, std::uint64_t>> waiting;
    bool does_receive_wait = false;
    bool does_wildcard_wait = false;
    const std::size_t before = held_.size();
    for (auto next = held_.begin(); next != held_.end();) {
      operation& op = *next++;
      const std::tuple queue(op.type, op.peer(), op.call.tag);
      const bool is_receive = op.type == operation_type::receive;
      const bool has_rival = is_receive && (op.is_wildcard() ? does_receive_wait : does_wildcard_wait);
      if (is_ready(op) && !has_rival && !waiting.contains(queue)) {
        enter(op);
      } else {
        waiting.insert(queue);
        does_receive_wait |= is_receive;
        does_wildcard_wait |= op.is_wildcard();
      }
    }
    return held_.size() != before;
  }

  /// From now on `op` works on `host_copy`.
  void move_to_host(operation& op) {
    op.where = memory::host;
    op.host_copy.resize(op.bytes());
    if (op.type == operation_type::send) {
      op.awaited =
          links_.device()->copy(op.host_copy.data(), {std::exchange(op.input, op.host_copy.data()), op.bytes()});
    } else {
      op.device_output = std::exchange(op.output, op.host_copy.data());
    }
  }

 private:
  bool is_ready(operation& op) {
    if (op.where == memory::device && op.bytes() <= largest_copy_on_host) {
      if (!op.awaited.is_ready()) return false;
      move_to_host(op);
    }
    return op.awaited.is_ready();
  }

  routes& links_;
  operation_list held_;
};

}  // namespace rondo::detail
