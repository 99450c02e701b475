#pragma once

// All that backend/ sees of Rondo. Nothing here includes Boost.

#include <rondo/group.hpp>

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace rondo_torch {

using clock = std::chrono::steady_clock;

/// How long a thread waits before it looks for signals.
inline constexpr std::chrono::milliseconds wait_slice{100};
/// Python has longer ones, which would overflow the clock.
inline constexpr std::chrono::milliseconds longest_timeout = std::chrono::years(50);

/// A diagnosis of Rondo's.
struct fault : std::runtime_error {
  enum class kind : std::uint8_t { bad_argument, timeout, other };

  fault(kind reason, const std::string& message) : runtime_error(message), cause(reason) {}
  kind cause;
};

using outcome = std::optional<fault>;

/// What follows an operation. It is called and destroyed by the thread that started the operation, by one that waits
/// for it, or else by a worker thread; never inside a handler. It must not throw.
using continuation = std::function<void(const outcome&)>;

/// An operation that did not end within the call that started it.
class transfer {
 public:
  virtual ~transfer() = default;

  /// Helps it along. True once it has ended, and its continuation has been called or is about to be.
  virtual bool wait_until(clock::time_point deadline) = 0;
  /// Someone may wait for the continuation where no signal can reach them, so Ctrl-C has to fail the operation.
  virtual void end_on_interrupt() noexcept = 0;
  /// Someone has stopped waiting for it. It goes on, but closing will not wait for it either.
  virtual void give_up() noexcept = 0;
  /// Has it end with an error. Unless it is a receive that has not begun, that fails the channel.
  virtual void cancel() = 0;
};

struct terms {
  /// Replaces the channel's.
  std::optional<std::chrono::milliseconds> timeout = {};
  /// Closing cancels it instead of waiting for it.
  bool is_receive = false;
};

/// What a receive from any source has got.
struct arrival {
  int source = -1;
  std::size_t count = 0;
};

class channel;

/// A channel that is being formed. Destroying this gives that up.
class pending_channel {
 public:
  virtual ~pending_channel() = default;

  virtual bool wait_until(clock::time_point deadline) = 0;
  /// Once `wait_until` has returned true. Throws a `fault` if forming it has failed.
  virtual std::shared_ptr<channel> take() = 0;
};

/// A communicator on this process's `rondo::context`. Any thread may use it; a forked child gets a `fault` if it tries.
class channel {
 public:
  virtual ~channel() = default;

  /// These three return null if they have called the continuation already.
  virtual std::shared_ptr<transfer> start(rondo::group calls, const terms& how, continuation next) = 0;
  virtual std::shared_ptr<transfer> start_barrier(const terms& how, continuation next) = 0;
  /// `found` is set before a success is reported.
  virtual std::shared_ptr<transfer> start_receive_from_any(rondo::buffer_view data, int tag,
                                                           std::shared_ptr<arrival> found, continuation next) = 0;

  /// A channel of these ranks, in this order, that shares this one's port. Only they call this, all with the same
  /// `purpose`, and in the same order. It works even if this one has failed.
  virtual std::unique_ptr<pending_channel> form_subgroup(const std::vector<int>& ranks, const std::string& purpose,
                                                         std::chrono::milliseconds timeout) = 0;
  /// The channel of the survivors, as `communicator::async_recover`.
  virtual std::unique_ptr<pending_channel> recover(std::optional<std::chrono::milliseconds> timeout) = 0;
  /// For one that `recover` has made: the rank here of each of its predecessor's, or -1.
  virtual std::vector<int> new_ranks() const = 0;
  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Says goodbye once all operations have ended, and keeps the channel alive until then. It may return null, and
  /// may be called again.
  virtual std::shared_ptr<transfer> close() = 0;
  /// Closes it if nothing is running, and otherwise aborts it.
  virtual void leave(std::string_view reason) = 0;
  virtual void abort(std::string_view reason) = 0;
  virtual outcome failure() const = 0;

  virtual std::chrono::milliseconds timeout() const noexcept = 0;
  virtual void set_timeout(std::chrono::milliseconds timeout) noexcept = 0;
};

/// A new job's id, which holds its secret. Its port stays reserved while the text lives.
std::shared_ptr<const std::string> create_id();

struct membership {
  std::string id;
  int rank = 0;
  int size = 1;
  std::chrono::milliseconds timeout{};
  bool is_default_group = true;
  /// For the join alone, in place of `timeout`.
  std::optional<std::chrono::milliseconds> join_timeout = {};
};

std::unique_ptr<pending_channel> join(const membership& who);

/// Closes every channel of this process, or aborts them if there is a reason. True once nothing is left to run.
bool leave_all(const std::optional<std::string>& abort_reason, clock::time_point deadline);

/// Has Ctrl-C fail the transfers that asked for it, unless they end within a second. The present handler still runs.
void watch_for_interrupts();

/// Throws unless the backend was built with CUDA.
rondo::device_stream cuda_stream(void* handle);

}  // namespace rondo_torch
