#include "runtime/cuda/stream_service.hpp"

#include "runtime/cuda/callback.hpp"
#include "runtime/cuda/check.hpp"
#include "runtime/cuda/context_scope.hpp"
#include "runtime/errors/raise.hpp"

#include <boost/asio/post.hpp>

#include <algorithm>

namespace rondo::detail {

stream_service::stream_service(asio::execution_context& context) : service(context) {}

stream_service& stream_service::of(const asio::any_io_executor& executor) {
  return asio::use_service<stream_service>(asio::query(executor, asio::execution::context));
}

std::shared_ptr<device_resources> stream_service::resources_for(int device) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<device_resources>& found = devices_[device];
  if (!found) found = std::make_shared<device_resources>(device);
  return found;
}

void stream_service::waiting_room::wait(cudaStream_t stream, std::shared_ptr<operation_owner> owner,
                                        completion<> done) {
  const asio::any_io_executor executor = owner->get_executor();
  if (!executor) return;
  std::unique_lock lock(mutex_);
  const std::uint64_t ticket = ++tickets_;
  waiters_.emplace(ticket, waiter{std::move(owner), asio::prefer(executor, asio::execution::outstanding_work.tracked),
                                  std::move(done)});
  lock.unlock();
  try {
    const context_scope scope(stream);
    check_user_stream(stream);
    check_cuda(
        add_callback(stream, [self = shared_from_this(), ticket](auto status) { self->reached(ticket, status); }),
        "waiting for the stream");
  } catch (...) {
    finish(ticket, current_failure());
  }
}

// On CUDA's thread, where neither a status may be put into words nor a user's handler be destroyed.
// The lock keeps the context from shutting down meanwhile.
void stream_service::waiting_room::reached(std::uint64_t ticket, cudaError_t status) {
  const std::lock_guard lock(mutex_);
  const auto found = waiters_.find(ticket);
  if (found == waiters_.end()) return;
  asio::post(found->second.work, [self = shared_from_this(), ticket, status] {
    self->finish(ticket,
                 status == cudaSuccess ? std::nullopt : std::optional(cuda_failure(status, "work on the stream")));
  });
}

void stream_service::waiting_room::finish(std::uint64_t ticket, const std::optional<failure>& trouble) {
  std::unique_lock lock(mutex_);
  auto taken = waiters_.extract(ticket);
  lock.unlock();
  if (taken) trouble ? taken.mapped().done.fail(*trouble) : taken.mapped().done.succeed();
}

void stream_service::waiting_room::cancel(const void* wait_id) {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find(waiters_, wait_id, [](const auto& entry) { return entry.second.done.id(); });
  if (found == waiters_.end()) return;
  const std::uint64_t ticket = found->first;
  lock.unlock();
  finish(ticket, failure{errc::cancelled, "the wait for the stream was cancelled"});
}

void stream_service::waiting_room::clear() {
  std::unique_lock lock(mutex_);
  const auto abandoned = std::exchange(waiters_, {});
  lock.unlock();
}

}  // namespace rondo::detail
