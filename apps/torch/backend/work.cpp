#include "apps/torch/backend/work.hpp"

#include "apps/torch/backend/waiting.hpp"

#include <ATen/record_function.h>
#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <numeric>

namespace rondo_torch {
namespace {

c10::intrusive_ptr<c10::ivalue::Future> future_on(const std::optional<c10::Stream>& stream) {
  std::vector<c10::Device> devices;
  if (stream) devices.push_back(stream->device());
  return c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), std::move(devices));
}

}  // namespace

std::exception_ptr exception_for(const fault& diagnosis, const std::string& note) {
  if (diagnosis.cause == fault::kind::bad_argument) return std::make_exception_ptr(c10::ValueError(diagnosis.what()));
  return std::make_exception_ptr(c10::DistBackendError(diagnosis.what() + note));
}

std::string note_on(const std::vector<std::uint64_t>& global_ranks) {
  constexpr std::size_t most_shown = 32;
  std::vector<std::uint64_t> own_ranks(global_ranks.size());
  std::iota(own_ranks.begin(), own_ranks.end(), 0);
  if (global_ranks == own_ranks) return {};
  const c10::ArrayRef<std::uint64_t> shown(global_ranks.data(), std::min(global_ranks.size(), most_shown));
  return c10::str(" (ranks count within the group of global ranks ", c10::Join(", ", shown),
                  global_ranks.size() > most_shown ? ", ...)" : ")");
}

work::work(int rank, const label& name, staging tensors, details given)
    : Work(rank, name.type, at::hasCallbacks() ? name.title : nullptr,
           at::hasCallbacks() ? std::optional(name.inputs.vec()) : std::nullopt),
      tensors_(std::move(tensors)),
      details_(std::move(given)),
      future_(future_on(tensors_.stream())),
      started_(details_.is_timed ? clock::now() : clock::time_point()) {}

void work::settle(const outcome& result, const std::string& note) noexcept {
  std::exception_ptr error = result ? exception_for(*result, note) : nullptr;
  has_timed_out_ = result && result->cause == fault::kind::timeout;
  // Letting go of a tensor may take the GIL, so that comes last.
  staging spent = std::exchange(tensors_, {});
  // The future records an event on the current stream, which on a worker thread would be one of device 0.
  c10::OptionalStreamGuard on_stream;
  std::vector<at::Tensor> results;
  try {
    if (!error && spent.stream()) on_stream.reset_stream(*spent.stream());
    if (!error) results = spent.finish();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  if (written_) written_->set_value();
  if (details_.is_timed) ended_ = clock::now();
  try {
    finish(error);
    error ? future_->setError(error) : future_->markCompleted(std::move(results));
  } catch (const std::exception& thrown) {
    LOG(ERROR) << "completing a future of Rondo's threw: " << thrown.what();
  }
}

std::vector<at::Tensor> work::result() {
  TORCH_CHECK(isCompleted(), "the work has not completed: call wait() before result()");
  return future_->value().toTensorVector();
}

bool work::wait(std::chrono::milliseconds timeout) {
  if (!isCompleted()) {
    const auto ended = [this](clock::time_point until) {
      if (!transfer_->wait_until(until)) return false;
      future_->wait();
      return true;
    };
    const bool is_limited = timeout > kNoTimeout && timeout < longest_timeout;
    auto on_any_exit = c10::make_scope_exit([this] { transfer_->give_up(); });
    if (!wait_interruptibly(ended, is_limited ? clock::now() + timeout : clock::time_point::max())) {
      throw c10::DistBackendError(c10::str("wait() timed out after ", timeout.count(), " ms; the operation goes on"));
    }
  }
  synchronize();
  if (is_aborted_ && !isSuccess()) return false;
  if (const std::exception_ptr error = exception()) std::rethrow_exception(error);
  return true;
}

c10::intrusive_ptr<c10::ivalue::Future> work::getFuture() {
  if (transfer_) transfer_->end_on_interrupt();
  return future_;
}

c10::intrusive_ptr<c10::ivalue::Future> work::getFutureResult() {
  auto made = c10::make_intrusive<c10::ivalue::Future>(c10::IntType::get());
  // It runs within `settle`, or at once, so this object is still there.
  future_->addCallback([this, made](c10::ivalue::Future& ended) {
    using enum c10d::WorkResult;
    const c10d::WorkResult result = !ended.hasError() ? SUCCESS : has_timed_out_ ? TIMEOUT : COMM_ERROR;
    made->markCompleted(static_cast<std::int64_t>(result));
  });
  return made;
}

void work::abort() {
  is_aborted_ = true;
  if (!isCompleted()) transfer_->cancel();
}

int work::sourceRank() const {
  TORCH_CHECK(details_.sender, "only a receive has a source rank");
  TORCH_CHECK(future_->completed(), "the work has not completed: call wait() before asking for its source rank");
  return details_.sender->source;
}

float work::getDuration() const {
  TORCH_CHECK(details_.is_timed, "the work was not timed: enable the timing of collectives before starting it");
  TORCH_CHECK(future_->completed(), "the work has not completed, and so has no duration yet");
  return std::chrono::duration<float, std::milli>(ended_ - started_).count();
}

}  // namespace rondo_torch
