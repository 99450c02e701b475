#pragma once

#include "net/link/link.hpp"
#include "runtime/os/pooled_bytes.hpp"

#include <boost/circular_buffer.hpp>

#include <algorithm>

namespace rondo::detail {

/// Copies of messages, or references to them, oldest first. A payload stays where it is until its message is popped.
class message_queue {
 public:
  struct message {
    envelope head;
    const std::byte* bytes;
    /// Empty for a reference.
    pooled_bytes storage;

    bool is_copy() const noexcept { return storage.data() != nullptr; }
    std::span<const std::byte> payload() const noexcept { return {bytes, head.size}; }
  };

  /// What a message counts for against a limit. Even an empty one takes memory.
  static constexpr std::size_t weight_of(std::size_t payload) noexcept { return payload + 128; }

  explicit message_queue(std::shared_ptr<std::pmr::memory_resource> memory) noexcept : memory_(std::move(memory)) {}

  bool empty() const noexcept { return messages_.empty(); }
  std::size_t size() const noexcept { return messages_.size(); }
  std::size_t weight() const noexcept { return weight_; }
  const message& operator[](std::size_t index) const noexcept { return messages_[index]; }

  message copy_of(const label& head, std::span<const std::byte> payload) const {
    pooled_bytes storage(*memory_, std::max<std::size_t>(payload.size(), 1));
    std::ranges::copy(payload, storage.data());
    const std::byte* const bytes = storage.data();
    return {{head, static_cast<std::uint32_t>(payload.size())}, bytes, std::move(storage)};
  }

  static message reference_to(const label& head, std::span<const std::byte> payload) noexcept {
    return {{head, static_cast<std::uint32_t>(payload.size())}, payload.data(), {}};
  }

  void copy_references_from(std::size_t first) {
    for (std::size_t index = first; index < size(); ++index) {
      if (message& each = messages_[index]; !each.is_copy()) each = copy_of(each.head.label, each.payload());
    }
  }

  void push(message copy) {
    if (messages_.full()) messages_.set_capacity((2 * messages_.capacity()) + 16);
    weight_ += weight_of(copy.head.size);
    messages_.push_back(std::move(copy));
  }

  void pop() noexcept {
    weight_ -= weight_of(messages_.front().head.size);
    messages_.pop_front();
  }

 private:
  std::shared_ptr<std::pmr::memory_resource> memory_;
  boost::circular_buffer<message> messages_;
  std::size_t weight_ = 0;
};

}  // namespace rondo::detail
