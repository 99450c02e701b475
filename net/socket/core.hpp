#pragma once

#include <rondo/socket.hpp>

#include "net/socket/operation.hpp"
#include "net/socket/protocol_version.hpp"
#include "net/socket/reactor_watch.hpp"
#include "runtime/async/io_core.hpp"

#include <functional>
#include <list>
#include <mutex>
#include <stop_token>
#include <variant>

namespace rondo::detail {

/// What a socket shares with its futures and handlers: the machine under a mutex, the operations that wait for it, and
/// its two drivers, which are the reactor and the threads that block.
class socket_core final : public io_core, public std::enable_shared_from_this<socket_core> {
 public:
  using any_completion = std::variant<completion<>, completion<socket>>;
  enum class driver : std::uint8_t { reactor, caller };

  /// Tests pass another `version`.
  static socket make_socket(const asio::any_io_executor& executor, socket_options settings,
                            std::uint32_t version = protocol_version, connection made = {});
  socket_core(asio::any_io_executor executor, socket_options settings, std::uint32_t version);

  /// Calls `function` with the machine, under the lock. It must not close the descriptor.
  template <class Function>
  auto with_machine(Function function) {
    const std::lock_guard lock(mutex_);
    return function(machine_);
  }

  void start(socket_operation operation, any_completion done, driver by = driver::reactor);
  /// Returns once the operation with this `id`, which was started for the `caller`, has ended.
  void drive(const void* id);
  /// Takes one step of `operation` without queuing it.
  void step(socket_operation& operation);
  byte_stream release();
  static socket_core& of(const socket& handle) { return handle.core(); }
  void close() noexcept;

  void cancel(const void* id, cancel_reason reason) noexcept override;

 private:
  struct entry {
    socket_operation operation;
    any_completion done;
    driver by;

    const void* id() const noexcept;
  };
  using queue = std::list<entry>;
  class section;

  void shutdown() noexcept override;
  void advance_all() noexcept;
  void arm_reactor();
  void wake(reactor_watch::ticket issued);
  void abort() noexcept;
  void fail(const failure& diagnosis);
  void end_all(const failure& diagnosis);
  void complete(entry& ended) noexcept;
  queue::iterator find(const void* id) noexcept;
  directions needed() const noexcept;
  interest awaited() const noexcept;

  std::mutex mutex_;
  socket_machine machine_;
  std::optional<reactor_watch> watch_;
  queue waiting_;
  queue ended_;                // Completed when the lock is released.
  std::vector<int> sleepers_;  // The eventfd of each thread that is in `poll`.
  std::optional<std::stop_callback<std::function<void()>>> on_abort_;
};

}  // namespace rondo::detail
