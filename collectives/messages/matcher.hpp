#pragma once

#include "collectives/engine/operation.hpp"
#include "collectives/messages/held_message.hpp"

#include <map>
#include <set>

namespace rondo::detail {

/// The receives that wait for a message, and the messages that wait for a receive. Each call takes logarithmic time.
///
/// A message goes to the oldest receive that matches it. A receive takes the oldest match of one sender, and if it
/// names none, the senders take turns.
class matcher {
 public:
  explicit matcher(std::pmr::memory_resource& memory) : receives_(&memory), messages_(&memory), by_tag_(&memory) {}

  void add(operation& receive);
  void remove(const operation& receive) noexcept;
  /// Removes and returns the receive for such a message, or null.
  operation* take_receive(int source, std::uint64_t tag) noexcept;

  /// False if its sender has used its number before.
  bool add(held_message message);
  /// Removes and returns the message for `receive`.
  std::optional<held_message> take_message(const operation& receive) noexcept;
  bool has_message_from(int source) const noexcept { return first_from(source, std::nullopt).first == source; }
  void drop(int source, std::uint64_t number) noexcept;
  /// Returns their numbers.
  std::vector<std::uint64_t> drop_offers_from(int source);
  /// Returns when it next needs to be called.
  time_point drop_expired(time_point now) noexcept;

  void clear() noexcept;

 private:
  /// The source, the tag, and the order in which they were added.
  using receive_id = std::tuple<int, std::optional<std::uint64_t>, std::uint64_t>;
  /// The source, and its number for the message.
  using message_id = std::pair<int, std::uint64_t>;
  static constexpr message_id none{-1, 0};

  static receive_id id_of(const operation& receive) noexcept;
  message_id first_from(int source, std::optional<std::uint64_t> tag) const noexcept;

  std::pmr::map<receive_id, operation*> receives_;
  std::uint64_t receives_added_ = 0;
  /// Those that leave out the source or the tag.
  std::size_t wildcards_ = 0;

  expiry_queue by_expiry_;
  std::pmr::map<message_id, held_message> messages_;
  std::pmr::set<std::pair<std::uint64_t, message_id>> by_tag_;
  /// The source whose turn it is, by a hash of the tag, so that receives with different tags do not upset each other.
  std::array<int, 64> turns_{};
};

}  // namespace rondo::detail
