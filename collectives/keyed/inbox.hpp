#pragma once

#include "collectives/messages/held_message.hpp"

#include <map>

namespace rondo::detail {

/// A header's `number` is twice the call's number, plus 1 unless the message belongs to the call's opening barrier.
constexpr std::uint64_t call_of(const message_header& head) noexcept { return head.number / 2; }

/// What has arrived for keyed collectives, by key and sender, in order.
class keyed_inbox {
 public:
  explicit keyed_inbox(std::pmr::memory_resource& memory) : messages_(&memory) {}

  void add(held_message message) {
    const id position{message.head.subject, message.source, ++added_};
    held_message& added = messages_.try_emplace(position, std::move(message)).first->second;
    if (added.expires != never) by_expiry_.insert(by_expiry_.end(), added);
  }

  /// Null if there is none.
  const held_message* first(std::uint64_t key, int source) const noexcept {
    const auto found = messages_.lower_bound({key, source, 0});
    return found != messages_.end() && found->first < id{key, source + 1, 0} ? &found->second : nullptr;
  }
  void pop(std::uint64_t key, int source) noexcept { messages_.erase(messages_.lower_bound({key, source, 0})); }

  /// Drops what the calls of `source` before `call` have sent. False if there was nothing.
  bool drop_before(std::uint64_t key, int source, std::uint64_t call) noexcept {
    const std::size_t before = messages_.size();
    for (const held_message* next = first(key, source); next != nullptr && call_of(next->head) < call;
         next = first(key, source)) {
      pop(key, source);
    }
    return messages_.size() != before;
  }
  void drop(std::uint64_t key) noexcept {
    messages_.erase(messages_.lower_bound({key, 0, 0}), messages_.lower_bound({key, INT32_MAX, 0}));
  }

  /// Spares the keys that `is_called`. Returns when it next needs to be called.
  template <class Predicate>
  time_point drop_expired(time_point now, Predicate is_called) {
    while (!by_expiry_.empty() && by_expiry_.begin()->expires <= now) {
      held_message& oldest = *by_expiry_.begin();
      if (is_called(oldest.head.subject)) {
        oldest.unlink();
        oldest.expires = now + std::chrono::seconds(1);
        by_expiry_.insert(oldest);
      } else {
        // A call's messages go together, lest a later one be taken for its first.
        const message_header head = oldest.head;
        const int source = oldest.source;
        oldest.unlink();
        drop_before(head.subject, source, call_of(head) + 1);
      }
    }
    return by_expiry_.empty() ? never : by_expiry_.begin()->expires;
  }

  std::size_t size() const noexcept { return messages_.size(); }
  void clear() noexcept { messages_.clear(); }

 private:
  using id = std::tuple<std::uint64_t, int, std::uint64_t>;

  expiry_queue by_expiry_;
  std::pmr::map<id, held_message> messages_;
  std::uint64_t added_ = 0;
};

}  // namespace rondo::detail
