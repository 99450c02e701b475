#include "net/ib/path_memory.hpp"

namespace rondo::detail {

void path_memory::record(const port_address& own, const port_address& peer, std::optional<failure> trouble,
                         time_point now) {
  const std::lock_guard lock(mutex_);
  if (!trouble) {
    ports_that_worked_.insert(own);
  } else if (own.bits_per_second == peer.bits_per_second) {
    // A host with other adapters may well be on another network, which says nothing against this port.
    ports_that_failed_.insert(own);
  }
  outcome& last = outcomes_[{own, peer}];
  last.failures = trouble ? last.failures + 1 : 0;
  last.has_ever_worked |= !trouble;
  last.trouble = std::move(trouble);
  last.when = now;
}

std::optional<path_memory::outcome> path_memory::recall(const port_address& own, const port_address& peer,
                                                        time_point since, time_point now) const {
  const std::lock_guard lock(mutex_);
  const auto found = outcomes_.find({own, peer});
  if (found == outcomes_.end()) return std::nullopt;
  const outcome& last = found->second;
  const bool has_expired = last.trouble && last.has_ever_worked && now - last.when > std::chrono::minutes(1);
  return has_expired || last.when < since ? std::nullopt : std::optional(last);
}

bool path_memory::is_dead_end(const port_address& own) const {
  const std::lock_guard lock(mutex_);
  return ports_that_failed_.contains(own) && !ports_that_worked_.contains(own) && !ports_that_worked_.empty();
}

std::shared_ptr<void> path_memory::try_take_turn(time_point now) {
  const std::lock_guard lock(mutex_);
  if (const auto began = turn_.lock(); began && now - *began < std::chrono::seconds(5)) return nullptr;
  auto taken = std::make_shared<time_point>(now);
  turn_ = taken;
  return taken;
}

}  // namespace rondo::detail
