#pragma once

#include <rondo/detail/completion.hpp>

#include "runtime/cuda/device_resources.hpp"

#include <map>

namespace rondo::detail {

/// An `io_context`'s door to CUDA: it turns points on streams into completions, and has the resources of each
/// device in use.
class stream_service final : public asio::execution_context::service {
 public:
  static inline asio::execution_context::id id;

  explicit stream_service(asio::execution_context& context);
  static stream_service& of(const asio::any_io_executor& executor);

  std::shared_ptr<device_resources> resources_for(int device);

  /// The waits that are under way. Callbacks share it, since one may come after the context has gone.
  class waiting_room : public std::enable_shared_from_this<waiting_room> {
   public:
    /// Completes `done`, through its owner's executor, once the work that is now on `stream` is over.
    void wait(cudaStream_t stream, std::shared_ptr<operation_owner> owner, completion<> done);
    void cancel(const void* wait_id);
    void clear();

   private:
    struct waiter {
      /// A cancellation slot holds it only weakly.
      std::shared_ptr<operation_owner> owner;
      asio::any_io_executor work;
      completion<> done;
    };

    void reached(std::uint64_t ticket, cudaError_t status);
    void finish(std::uint64_t ticket, const std::optional<failure>& trouble);

    std::mutex mutex_;
    std::map<std::uint64_t, waiter> waiters_;
    std::uint64_t tickets_ = 0;
  };

  const std::shared_ptr<waiting_room>& waits() const noexcept { return waits_; }

 private:
  void shutdown() override { waits_->clear(); }

  std::shared_ptr<waiting_room> waits_ = std::make_shared<waiting_room>();
  std::mutex mutex_;
  std::map<int, std::shared_ptr<device_resources>> devices_;
};

}  // namespace rondo::detail
