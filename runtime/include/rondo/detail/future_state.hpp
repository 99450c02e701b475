#pragma once

#include <rondo/detail/completion.hpp>
#include <rondo/detail/recycling_allocator.hpp>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>

namespace rondo::detail {

class event_loop;

outcome broken_promise();

/// The part of a future's state that does not depend on its result: whether that is there, and waiting for it.
class future_state_base {
 public:
  const std::shared_ptr<operation_owner>& owner() const noexcept { return owner_; }
  bool ready() const noexcept { return ready_.load(std::memory_order_acquire); }

  /// Returns `ready()`. Throws `would_deadlock` rather than block a thread that runs the owner's `io_context`.
  bool wait_until(std::chrono::steady_clock::time_point deadline);

 protected:
  explicit future_state_base(std::shared_ptr<operation_owner> owner) noexcept : owner_(std::move(owner)) {}

  std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }
  /// Releases the lock, and wakes the threads that wait.
  void become_ready(std::unique_lock<std::mutex> held) noexcept;

 private:
  bool sleep_until(std::chrono::steady_clock::time_point deadline);
  void wait_and_watch(const io_core& core, std::chrono::steady_clock::time_point deadline);

  std::shared_ptr<operation_owner> owner_;
  std::atomic<bool> ready_ = false;
  std::mutex mutex_;
  std::condition_variable became_ready_;
  /// The loop in which some thread waits, if any. The owner keeps it alive.
  event_loop* waited_in_ = nullptr;
};

/// What a future shares with the operation that fulfils it.
template <class T>
class future_state final : public future_state_base, public receiver<T> {
 public:
  explicit future_state(std::shared_ptr<operation_owner> owner) noexcept : future_state_base(std::move(owner)) {}

  static std::pair<std::shared_ptr<future_state>, completion<T>> make(std::shared_ptr<operation_owner> owner) {
    auto state = std::allocate_shared<future_state>(recycling_allocator<future_state>(), std::move(owner));
    state->self_ = state;
    completion<T> promise(state.get());
    return {std::move(state), std::move(promise)};
  }

  const void* id() const noexcept { return static_cast<const receiver<T>*>(this); }

  void cancel(cancel_reason reason) noexcept {
    if (!ready()) owner()->cancel(id(), reason);
  }

  /// Hands the result to `waiter`, now or when there is one.
  void forward_to(completion<T> waiter) noexcept {
    if (const std::unique_lock held = lock(); !ready()) {
      waiter_ = std::move(waiter);
      return;
    }
    deliver(std::move(waiter));
  }

  stored<T> take() {
    if (result_.exception) std::rethrow_exception(std::exchange(result_.exception, nullptr));
    return std::move(*value_);
  }

  void complete(outcome result, stored<T> value) noexcept override {
    result_ = std::move(result);
    value_.emplace(std::move(value));
    publish();
  }

  void abandon() noexcept override {
    result_ = broken_promise();
    publish();
  }

 private:
  void publish() noexcept {
    const std::shared_ptr<future_state> self = std::move(self_);
    std::unique_lock held = lock();
    completion<T> waiter = std::move(waiter_);
    become_ready(std::move(held));
    if (waiter) deliver(std::move(waiter));
  }

  // Without a value the promise was broken, and the waiter is abandoned in turn.
  void deliver(completion<T> waiter) noexcept {
    if (value_) waiter.finish(std::move(result_), std::move(*value_));
  }

  std::shared_ptr<future_state> self_;
  outcome result_;
  std::optional<stored<T>> value_;
  completion<T> waiter_;
};

}  // namespace rondo::detail
