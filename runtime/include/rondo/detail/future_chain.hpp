#pragma once

#include <rondo/detail/future_state.hpp>

#include <functional>
#include <vector>

namespace rondo::detail {

/// Owns a future that others fulfil, as those of `then` and `when_all` are, and passes cancellation on to them.
class future_chain final : public operation_owner {
 public:
  template <class T>
  void depend_on(const std::shared_ptr<future_state<T>>& state) {
    add(state->owner(), [weak = std::weak_ptr(state)](cancel_reason reason) {
      if (const auto upstream = weak.lock()) upstream->cancel(reason);
    });
  }

  /// Runs a user's continuation unless the chain was cancelled. Cancelling waits for one that is running, since it
  /// may be using the buffers.
  template <class Function>
  bool run_unless_cancelled(Function function) {
    const std::lock_guard running(running_);
    if (is_cancelled()) return false;
    function();
    return true;
  }

  asio::any_io_executor get_executor() const override;
  const io_core* core() const noexcept override;
  void cancel(const void* id, cancel_reason reason) noexcept override;

 private:
  using canceller = std::function<void(cancel_reason)>;

  void add(const std::shared_ptr<operation_owner>& owner, canceller cancel_upstream);
  bool is_cancelled() const;

  std::recursive_mutex running_;  // Recursive, since a continuation may drop the future that it fulfils.
  mutable std::mutex mutex_;
  std::shared_ptr<operation_owner> origin_;
  std::vector<canceller> upstream_;
  std::optional<cancel_reason> cancelled_;
};

outcome chain_cancelled();

/// The outcome that stands for what a user's continuation threw.
inline outcome outcome_of(std::exception_ptr thrown) noexcept { return {{}, std::move(thrown)}; }

}  // namespace rondo::detail
