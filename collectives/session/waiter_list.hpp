#pragma once

#include "collectives/session/call_table.hpp"

namespace rondo::detail {

/// The calls that wait for one event, such as `async_wait_failure`. Cancelling one is harmless.
class waiter_list {
 public:
  void add(completion<> done) { waiters_.push_back(std::move(done)); }

  void cancel(const void* id, ended_calls& ended) {
    const auto waiter = std::ranges::find(waiters_, id, &completion<>::id);
    if (waiter == waiters_.end()) return;
    ended.add(std::move(*waiter), std::make_shared<const failure>(failure{errc::cancelled, "the wait was cancelled"}));
    waiters_.erase(waiter);
  }

  /// `outcome` is null for a success.
  void end_all(const std::shared_ptr<const failure>& outcome, ended_calls& ended) {
    for (completion<>& waiter : std::exchange(waiters_, {})) ended.add(std::move(waiter), outcome);
  }

 private:
  std::vector<completion<>> waiters_;
};

}  // namespace rondo::detail
