// How a backend starts its operations, and how it ends.

#include "apps/torch/backend/backend.hpp"

#include "apps/torch/backend/waiting.hpp"

#include <c10/core/DeviceGuard.h>

namespace rondo_torch {

backend::backend(int rank, int size, std::shared_ptr<channel> link, std::string note)
    : Backend(rank, size), channel_(std::move(link)), note_(std::make_shared<std::string>(std::move(note))) {}

backend::~backend() { channel_->close(); }

c10::intrusive_ptr<c10d::Backend::Options> backend::getBackendOptions() {
  return c10::make_intrusive<Options>(getBackendName(), channel_->timeout());
}

c10d::ErrorType backend::getError() {
  const outcome failure = channel_->failure();
  if (!failure) return c10d::ErrorType::SUCCESS;
  return failure->cause == fault::kind::timeout ? c10d::ErrorType::TIMEOUT : c10d::ErrorType::COMM_ERROR;
}

void backend::shutdown() {
  const bool had_failed = channel_->failure().has_value();
  if (const std::shared_ptr<transfer> goodbye = channel_->close())
    wait_interruptibly([&](clock::time_point until) { return goodbye->wait_until(until); });
  // Closing is where a rank that only sent learns that the others disagreed.
  if (const outcome failure = channel_->failure(); failure && !had_failed) {
    TORCH_WARN(failure->what(), *note_);
  }
}

backend::handle backend::submit(const label& name, const terms& how, c10::function_ref<void(call&)> describe) {
  const no_autograd unrecorded;
  if (coalescing_thread_ == std::this_thread::get_id()) {
    try {
      describe(batch_);
    } catch (...) {
      // PyTorch will not end this batch, and every later call would vanish into it.
      batch_ = {};
      coalescing_thread_ = std::thread::id();
      throw;
    }
    return {};
  }
  call next;
  describe(next);
  rondo::group operations = std::move(next.operations);
  return launch(name, how, std::move(next), std::move(operations));
}

backend::handle backend::launch(const label& name, const terms& how, staging staged,
                                std::optional<rondo::group> operations) {
  c10::OptionalDeviceGuard on_device;
  if (staged.stream()) on_device.reset_device(staged.stream()->device());
  const bool is_collective = !c10d::isP2POp(name.type);
  const bool holds_up_barriers = is_collective && operations && staged.has_last_steps();
  auto started = c10::make_intrusive<work>(rank_, name, std::move(staged));
  std::shared_future<void> written = holds_up_barriers ? started->written() : std::shared_future<void>();

  continuation next = [started, note = note_](const outcome& result) {
    started->settle(result ? exception_for(*result, *note) : nullptr);
  };
  std::shared_ptr<transfer> running = operations ? channel_->start(std::move(*operations), how, std::move(next))
                                                 : channel_->start_barrier(how, std::move(next));
  if (!running && !started->isSuccess()) std::rethrow_exception(started->exception());
  if (is_collective) ++collectives_;
  if (running && holds_up_barriers) {
    const std::lock_guard lock(mutex_);
    while (!unwritten_.empty() && unwritten_.front().wait_for(clock::duration::zero()) == std::future_status::ready)
      unwritten_.pop_front();
    unwritten_.push_back(std::move(written));
  }
  started->follow(std::move(running));
  return started;
}

void backend::startCoalescing() {
  // PyTorch's manager does not end a batch that an exception has left, so its thread may start again.
  const std::thread::id self = std::this_thread::get_id();
  std::thread::id present;
  TORCH_CHECK(coalescing_thread_.compare_exchange_strong(present, self) || present == self,
              "another thread is coalescing on this process group");
  batch_ = {};
}

backend::handle backend::endCoalescing() {
  TORCH_CHECK(coalescing_thread_ == std::this_thread::get_id(),
              "this thread is not coalescing, or a bad call has discarded its batch");
  call batch = std::exchange(batch_, {});
  coalescing_thread_ = std::thread::id();
  rondo::group operations = std::move(batch.operations);
  return launch({c10d::OpType::COALESCED, "rondo:coalesced"}, {}, std::move(batch), std::move(operations));
}

backend::handle backend::barrier(const c10d::BarrierOptions& opts) {
  staging staged;
  if (const std::lock_guard lock(mutex_); !unwritten_.empty()) {
    staged.add_last_step([earlier = unwritten_] {
      for (const std::shared_future<void>& each : earlier) each.wait();
    });
  }
  return launch({c10d::OpType::BARRIER, "rondo:barrier"}, terms_of(opts), std::move(staged), std::nullopt);
}

// Every deadline of Rondo's names all the ranks that are late.
void backend::monitoredBarrier(const c10d::BarrierOptions& opts, bool /*names_all_ranks*/) { barrier(opts)->wait(); }

int backend::root_of(std::int64_t root) const {
  TORCH_CHECK_VALUE(root >= 0 && root < size_, "the root is ", root, ", but ranks go from 0 to ", size_ - 1);
  return static_cast<int>(root);
}

}  // namespace rondo_torch
