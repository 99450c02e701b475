#pragma once

#include "collectives/messages/channel.hpp"

#include <map>
#include <set>

namespace rondo::detail {

/// A rank's channels on one lane. The end of one is no failure if its peer has closed; where the peer has not said so
/// itself, the table's owner has the watchdog find out.
class channel_table {
 public:
  channel_table(routes& links, lane use, const message_limits& limits, const message_settings& settings)
      : shared_{links, use, limits, settings} {}

  channel& to(int peer) { return channels_.try_emplace(peer, peer, shared_).first->second; }
  bool empty() const noexcept { return channels_.empty(); }
  std::pmr::memory_resource& memory() noexcept { return shared_.memory; }
  std::uint64_t traffic() const noexcept { return shared_.traffic; }

  bool has_ended(int peer) const noexcept {
    const auto found = channels_.find(peer);
    return found != channels_.end() && found->second.end();
  }
  /// For a channel that has ended, and is needed. False until the watchdog has found that its peer closed.
  bool has_peer_closed(const channel& ended) {
    if (ended.is_peer_closing() || closed_.contains(ended.peer())) return true;
    if (suspects_.insert(ended.peer()).second) unreported_.push_back({ended.peer(), ended.end().value_or(failure())});
    return false;
  }
  bool has_lost_links() const noexcept { return !unreported_.empty(); }
  std::vector<link_fault> take_lost_links() noexcept { return std::exchange(unreported_, {}); }
  /// The watchdog has found no fault with those that it was given. False if there were none.
  bool excuse_lost_links() {
    if (suspects_.empty() || has_lost_links()) return false;
    closed_.merge(suspects_);
    return true;
  }

  /// Once the links are gone, and nothing holds a channel or its memory.
  void clear() noexcept {
    channels_.clear();
    shared_.memory.release();
  }

 private:
  channel::shared_state shared_;
  std::map<int, channel> channels_;
  std::set<int> suspects_;
  std::set<int> closed_;
  std::vector<link_fault> unreported_;
};

/// How much of each channel is read at a time when no call is waiting for it, in bytes.
inline constexpr std::size_t sweep_budget = std::size_t{256} << 10U;

}  // namespace rondo::detail
