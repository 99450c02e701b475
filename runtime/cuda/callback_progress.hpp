#pragma once

#include "runtime/async/doorbell.hpp"
#include "runtime/async/stream_future.hpp"
#include "runtime/cuda/callback.hpp"
#include "runtime/cuda/check.hpp"

namespace rondo::detail {

/// Progress that stream callbacks report. They keep it alive.
class callback_progress final : public stream_progress, public std::enable_shared_from_this<callback_progress> {
 public:
  explicit callback_progress(std::shared_ptr<doorbell> bell) noexcept : bell_(std::move(bell)) {}

  /// Counts `jobs` more as finished once the work that is now on `stream` is. `what` is a literal that names the work.
  cudaError_t report_after(cudaStream_t stream, std::uint64_t jobs, const char* what) {
    return add_callback(stream, [self = shared_from_this(), jobs, what](cudaError_t status) {
      if (status != cudaSuccess) return self->fail(status, what);
      self->advance(jobs);
      self->bell_->ring();
    });
  }

  /// The first failure stands.
  void fail(cudaError_t status, const char* what) noexcept {
    if (const char* none = nullptr; failed_work_.compare_exchange_strong(none, what)) status_ = status;
    bell_->ring();
  }

  bool has_failed() const noexcept { return failed_work_ != nullptr; }

  void check() const override {
    if (const cudaError_t status = status_; status != cudaSuccess) {
      throw device_fault{cuda_failure(status, failed_work_.load())};
    }
  }

 private:
  std::shared_ptr<doorbell> bell_;
  std::atomic<const char*> failed_work_ = nullptr;
  std::atomic<cudaError_t> status_ = cudaSuccess;
};

}  // namespace rondo::detail
