#include "collectives/messages/matcher.hpp"

namespace rondo::detail {

matcher::receive_id matcher::id_of(const operation& receive) noexcept {
  return {receive.peer(), receive.takes_any_tag ? std::nullopt : std::optional(receive.call.tag), receive.number};
}

void matcher::add(operation& receive) {
  receive.number = ++receives_added_;
  receives_.emplace(id_of(receive), &receive);
  if (receive.is_wildcard()) ++wildcards_;
}

void matcher::remove(const operation& receive) noexcept {
  if (receives_.erase(id_of(receive)) != 0 && receive.is_wildcard()) --wildcards_;
}

operation* matcher::take_receive(int source, std::uint64_t tag) noexcept {
  operation* oldest = nullptr;
  const auto consider = [&](int from, std::optional<std::uint64_t> with_tag) {
    const auto first = receives_.lower_bound({from, with_tag, 0});
    if (first == receives_.end() || get<0>(first->first) != from || get<1>(first->first) != with_tag) return;
    if (oldest == nullptr || first->second->number < oldest->number) oldest = first->second;
  };
  consider(source, tag);
  if (wildcards_ > 0) {
    consider(source, std::nullopt);
    consider(any_source, tag);
    consider(any_source, std::nullopt);
  }
  if (oldest != nullptr) remove(*oldest);
  return oldest;
}

bool matcher::add(held_message message) {
  const message_id id{message.source, message.head.number};
  const auto [added, is_new] = messages_.try_emplace(id, std::move(message));
  if (!is_new) return false;
  by_tag_.emplace(added->second.head.subject, id);
  if (added->second.expires != never) by_expiry_.insert(by_expiry_.end(), added->second);
  return true;
}

// The oldest message of `source`, or else of the next source that has one.
matcher::message_id matcher::first_from(int source, std::optional<std::uint64_t> tag) const noexcept {
  if (!tag) {
    const auto found = messages_.lower_bound({source, 0});
    return found == messages_.end() ? none : found->first;
  }
  const auto found = by_tag_.lower_bound({*tag, {source, 0}});
  return found == by_tag_.end() || found->first != *tag ? none : found->second;
}

std::optional<held_message> matcher::take_message(const operation& receive) noexcept {
  const auto [source, tag, order] = id_of(receive);
  int& turn = turns_[tag ? digest(0, *tag) % turns_.size() : 0];
  message_id id = first_from(source == any_source ? turn : source, tag);
  if (source == any_source && id == none) id = first_from(0, tag);
  if (id == none || (source != any_source && id.first != source)) return std::nullopt;
  if (source == any_source) turn = id.first + 1;

  std::optional<held_message> taken(std::move(messages_.find(id)->second));
  drop(id.first, id.second);
  return taken;
}

void matcher::drop(int source, std::uint64_t number) noexcept {
  const auto found = messages_.find({source, number});
  if (found == messages_.end()) return;
  by_tag_.erase({found->second.head.subject, found->first});
  messages_.erase(found);
}

std::vector<std::uint64_t> matcher::drop_offers_from(int source) {
  std::vector<std::uint64_t> numbers;
  for (auto next = messages_.lower_bound({source, 0}); next != messages_.end() && next->first.first == source;) {
    const message_header head = (next++)->second.head;
    if (head.kind == purpose::offer) drop(source, numbers.emplace_back(head.number));
  }
  return numbers;
}

time_point matcher::drop_expired(time_point now) noexcept {
  while (!by_expiry_.empty()) {
    const held_message& first = *by_expiry_.begin();
    if (first.expires > now) return first.expires;
    drop(first.source, first.head.number);
  }
  return never;
}

void matcher::clear() noexcept {
  receives_.clear();
  wildcards_ = 0;
  messages_.clear();
  by_tag_.clear();
}

}  // namespace rondo::detail
