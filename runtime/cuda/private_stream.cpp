#include "runtime/cuda/private_stream.hpp"

#include <exception>

namespace rondo::detail {
namespace {

// A callback holds its stream for a trip to the host and back, so jobs that are already queued share one.
constexpr std::uint64_t most_jobs_in_a_report = 4;

}  // namespace

private_stream::private_stream(submitter& thread, std::shared_ptr<doorbell> bell)
    : thread_(thread), progress_(std::make_shared<callback_progress>(std::move(bell))) {}

stream_future private_stream::submit(const char* what, job work) {
  thread_.post([this, number = ++submitted_, what, work = std::move(work)] { run(number, what, work); });
  return latest();
}

stream_future private_stream::set_up(const char* what, std::function<cudaError_t()> call) {
  thread_.post([this, number = ++submitted_, what, call = std::move(call)] {
    if (is_abandoned_) return;
    const cudaError_t status = thread_.status() == cudaSuccess ? call() : thread_.status();
    run(number, what, [status](cudaStream_t) { return status; });
  });
  return latest();
}

stream_future private_stream::copy(std::byte* to, std::span<const std::byte> from) {
  return submit("copying on the GPU", [to, from](cudaStream_t stream) {
    return to == from.data() ? cudaSuccess : cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyDefault, stream);
  });
}

void private_stream::run(std::uint64_t number, const char* what, const job& work) {
  if (is_abandoned_ || progress_->has_failed()) return;
  if (const cudaError_t status = stream_ ? cudaSuccess : create(); status != cudaSuccess) {
    return progress_->fail(status, "creating a stream");
  }
  const std::lock_guard lock(mutex_);
  if (is_abandoned_) return;
  started_ = number;
  cudaError_t status = work(stream_.get());
  if (status == cudaSuccess && (number == submitted_ || number - reported_ == most_jobs_in_a_report)) {
    status = progress_->report_after(stream_.get(), number - reported_, what);
    reported_ = number;
  }
  if (status != cudaSuccess) progress_->fail(status, what);
}

// Peers wait for this work, so it goes ahead of the user's kernels.
cudaError_t private_stream::create() {
  int lowest = 0;
  int highest = 0;
  cudaStream_t made = nullptr;
  cudaError_t status = thread_.status();
  if (status == cudaSuccess) status = cudaDeviceGetStreamPriorityRange(&lowest, &highest);
  if (status == cudaSuccess) status = cudaStreamCreateWithPriority(&made, cudaStreamNonBlocking, highest);
  if (status == cudaSuccess) stream_.reset(made);
  return status;
}

void private_stream::drain() noexcept {
  is_abandoned_ = true;
  if (!thread_.has_thread()) return;
  if (const std::lock_guard lock(mutex_); progress_->finished() == started_) return;

  // Another communicator's call may be blocking the usual thread, and a call on this one would set CUDA up on device 0.
  const auto wait = [this] { cudaStreamSynchronize(stream_.get()); };
  try {
    submitter(thread_.device()).post(wait);
  } catch (const std::exception&) {
    wait();
  }
}

}  // namespace rondo::detail
