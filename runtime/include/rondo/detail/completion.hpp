#pragma once

#include <rondo/detail/build_check.hpp>
#include <rondo/error.hpp>

#include <boost/asio/any_io_executor.hpp>

#include <exception>
#include <utility>

namespace rondo::detail {

namespace asio = boost::asio;

/// The result of an operation that has none.
struct unit {};

template <class T>
using stored = std::conditional_t<std::is_void_v<T>, unit, T>;

enum class cancel_reason : std::uint8_t { requested, future_dropped };

class io_core;

/// What runs operations: the shared core of an I/O object. Any thread may call it, also after the `io_context` is gone.
class operation_owner {
 public:
  operation_owner() = default;
  operation_owner(const operation_owner&) = delete;
  operation_owner& operator=(const operation_owner&) = delete;
  virtual ~operation_owner() = default;

  /// Empty once the `io_context` is gone.
  virtual asio::any_io_executor get_executor() const = 0;
  /// The I/O object on whose context the operations run, or null. It lives as long as this does.
  virtual const io_core* core() const noexcept = 0;

  /// Ends the operation whose completion has this `id`, and returns once nothing touches its buffers.
  /// Does nothing if it has finished.
  virtual void cancel(const void* id, cancel_reason reason) noexcept = 0;
};

/// How an operation ended: handlers take the code, futures the exception. Both are empty after a success.
struct outcome {
  error_code code;
  std::exception_ptr exception;

  static outcome of(const failure& diagnosis);
};

/// A handler or a future's state. It owns itself until one of its two functions is called.
template <class T>
class receiver {
 public:
  receiver(const receiver&) = delete;
  receiver& operator=(const receiver&) = delete;

  /// Schedules the user's continuation, and never runs it.
  virtual void complete(outcome result, stored<T> value) noexcept = 0;
  /// Destroys a handler uncalled, or breaks a future.
  virtual void abandon() noexcept = 0;

 protected:
  receiver() = default;
  ~receiver() = default;
};

/// The duty to complete one operation, once. Destroying it unused abandons the operation, as when the `io_context`
/// shuts down. Either may destroy a user's handler, and all that it owns, so hold no lock meanwhile.
template <class T = void>
class completion {
 public:
  completion() = default;
  explicit completion(receiver<T>* target) noexcept : target_(target) {}
  completion(completion&& other) noexcept : target_(std::exchange(other.target_, nullptr)) {}
  completion& operator=(completion other) noexcept {
    std::swap(target_, other.target_);
    return *this;
  }
  ~completion() {
    if (target_) target_->abandon();
  }

  explicit operator bool() const noexcept { return target_ != nullptr; }
  const void* id() const noexcept { return target_; }

  void finish(outcome result, stored<T> value = {}) noexcept {
    std::exchange(target_, nullptr)->complete(std::move(result), std::move(value));
  }
  void succeed(stored<T> value = {}) noexcept { finish({}, std::move(value)); }
  void fail(const failure& diagnosis, stored<T> value = {}) { finish(outcome::of(diagnosis), std::move(value)); }

 private:
  receiver<T>* target_ = nullptr;
};

}  // namespace rondo::detail
