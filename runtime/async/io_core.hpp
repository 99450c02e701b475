#pragma once

#include <rondo/detail/completion.hpp>

#include "runtime/log/logger.hpp"

#include <memory>
#include <shared_mutex>

namespace rondo::detail {

class event_loop;

/// The base of what an I/O object shares with its futures and handlers. A future may outlive the `io_context`, so the
/// core lets go of everything that belongs to that context when it shuts down.
class io_core : public operation_owner {
 public:
  /// Makes a `Core`, and has it shut down with its context if it is still alive then.
  template <std::derived_from<io_core> Core, class... Arguments>
  static std::shared_ptr<Core> make(Arguments&&... arguments) {
    auto made = std::make_shared<Core>(std::forward<Arguments>(arguments)...);
    enrol(made);
    return made;
  }

  /// Has the loop of a `rondo::context` serve the cores that are made on it from now on.
  static void announce(const asio::any_io_executor& executor, std::weak_ptr<event_loop> loop);

  asio::any_io_executor get_executor() const final;
  const io_core* core() const noexcept final { return this; }

  /// Null unless the context is a `rondo::context`.
  const std::shared_ptr<event_loop>& loop() const noexcept { return loop_; }
  const logger& log() const noexcept { return log_; }

  /// Calls `use` with the executor unless the context is gone, and keeps the context from going meanwhile.
  template <class Use>
  void with_executor(Use use) const {
    if (const std::shared_lock in_use = pin_context(); executor_) use(executor_);
  }

 protected:
  /// `executor` may be empty.
  explicit io_core(asio::any_io_executor executor, logger log = {});

  /// The context is being destroyed, and no thread runs it: destroy every handler and Asio object.
  virtual void shutdown() noexcept {}

  /// While the result lives, the context's destructor waits after `shutdown`.
  std::shared_lock<std::shared_mutex> pin_context() const { return std::shared_lock(mutex_); }

 private:
  class registry;
  static void enrol(const std::shared_ptr<io_core>& core);

  mutable std::shared_mutex mutex_;
  asio::any_io_executor executor_;
  std::shared_ptr<event_loop> loop_;
  logger log_;
};

}  // namespace rondo::detail
