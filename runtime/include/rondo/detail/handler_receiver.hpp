#pragma once

#include <rondo/detail/completion.hpp>
#include <rondo/detail/post.hpp>
#include <rondo/detail/recycling_allocator.hpp>

#include <boost/asio/associated_allocator.hpp>
#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/system_executor.hpp>

#include <memory>

namespace rondo::detail {

template <class Status, class T>
struct signature_for {
  using type = void(Status, T);
};
template <class Status>
struct signature_for<Status, void> {
  using type = void(Status);
};
template <class Status, class T>
using signature_t = typename signature_for<Status, T>::type;

/// The owner's executor, or the system's for what has no living owner.
asio::any_io_executor executor_of(const operation_owner* owner);

/// Holds an Asio handler while its operation runs, in memory from its allocator and with work counted on its executor.
/// `Status` is what the handler takes first: an `error_code` or a `std::exception_ptr`.
template <class Handler, class Status, class T>
class handler_receiver final : public receiver<T> {
 public:
  /// Terminal cancellation calls `cancel` with the id of the completion returned.
  template <class Cancel>
  static completion<T> make(Handler handler, const operation_owner* owner, Cancel cancel) {
    allocator_type allocator(allocator_of(handler));
    auto slot = asio::get_associated_cancellation_slot(handler);
    completion<T> result(new (traits::allocate(allocator, 1)) handler_receiver(std::move(handler), executor_of(owner)));
    if (slot.is_connected()) {
      slot.assign([cancel = std::move(cancel), id = result.id()](asio::cancellation_type type) {
        if ((type & asio::cancellation_type::terminal) != asio::cancellation_type::none) cancel(id);
      });
    }
    return result;
  }

  void complete(outcome result, stored<T> value) noexcept override {
    if constexpr (std::is_same_v<Status, error_code>) {
      status_ = result.code;
    } else {
      status_ = std::move(result.exception);
    }
    const asio::any_io_executor executor = io_work_;  // Another thread may free `this` before `post` returns.
    post_with_allocator<tracked_io_executor>(executor, upcall{pointer(this), std::move(value)});
  }

  void abandon() noexcept override { take_handler(); }

 private:
  static auto allocator_of(const Handler& handler) {
    return asio::get_associated_allocator(handler, recycling_allocator<void>());
  }
  using handler_allocator = asio::associated_allocator_t<Handler, recycling_allocator<void>>;
  using allocator_type = typename std::allocator_traits<handler_allocator>::template rebind_alloc<handler_receiver>;
  using traits = std::allocator_traits<allocator_type>;
  using handler_executor = asio::associated_executor_t<Handler, asio::any_io_executor>;
  using handler_work =
      std::decay_t<decltype(asio::prefer(std::declval<handler_executor>(), asio::execution::outstanding_work.tracked))>;

  struct abandoner {
    void operator()(handler_receiver* self) const noexcept { self->abandon(); }
  };
  using pointer = std::unique_ptr<handler_receiver, abandoner>;

  // It keeps the receiver, so that a cancellation that comes late cannot hit a new operation at the same address.
  struct upcall {
    pointer self;
    [[no_unique_address]] stored<T> value;

    using executor_type = handler_executor;
    using allocator_type = handler_allocator;
    executor_type get_executor() const noexcept {
      return asio::get_associated_executor(self->handler_, self->io_work_);
    }
    allocator_type get_allocator() const noexcept { return allocator_of(self->handler_); }

    void operator()() {
      asio::get_associated_cancellation_slot(self->handler_).clear();
      Status status = std::move(self->status_);
      Handler handler = self.release()->take_handler();
      if constexpr (std::is_void_v<T>) {
        std::move(handler)(std::move(status));
      } else {
        std::move(handler)(std::move(status), std::move(value));
      }
    }
  };

  handler_receiver(Handler handler, const asio::any_io_executor& executor)
      : handler_(std::move(handler)),
        io_work_(asio::prefer(executor, asio::execution::outstanding_work.tracked)),
        handler_work_(asio::prefer(asio::get_associated_executor(handler_, executor),
                                   asio::execution::outstanding_work.tracked)) {}
  ~handler_receiver() = default;

  // The handler may own the memory that holds it, so it moves out before that is freed.
  Handler take_handler() noexcept {
    allocator_type allocator(allocator_of(handler_));
    Handler handler = std::move(handler_);
    this->~handler_receiver();
    traits::deallocate(allocator, this, 1);
    return handler;
  }

  Handler handler_;
  asio::any_io_executor io_work_;
  handler_work handler_work_;
  Status status_;
};

}  // namespace rondo::detail
