#pragma once

#include "runtime/cuda/callback_progress.hpp"
#include "runtime/cuda/handles.hpp"
#include "runtime/cuda/submitter.hpp"

#include <span>

namespace rondo::detail {

/// A non-blocking stream of Rondo's own. Its owner makes no CUDA call: it hands jobs to the submission thread and
/// gets futures for them. It must outlive its jobs there.
class private_stream {
 public:
  using job = std::function<cudaError_t(cudaStream_t)>;

  private_stream(submitter& thread, std::shared_ptr<doorbell> bell);

  /// All that `work` reads must be ready now. `what` is a literal that names it. After a failure nothing more runs.
  stream_future submit(const char* what, job work);
  /// The same for a call that touches no buffer, such as an allocation. `drain` does not wait for it.
  stream_future set_up(const char* what, std::function<cudaError_t()> call);
  stream_future copy(std::byte* to, std::span<const std::byte> from);
  /// Ready once all that has been submitted is.
  stream_future latest() const noexcept { return {progress_, submitted_}; }

  /// Drops the jobs that have not reached CUDA, and returns once the others are over.
  void drain() noexcept;

 private:
  void run(std::uint64_t number, const char* what, const job& work);
  cudaError_t create();

  submitter& thread_;
  std::shared_ptr<callback_progress> progress_;
  std::atomic<std::uint64_t> submitted_ = 0;
  std::atomic<bool> is_abandoned_ = false;

  owned_stream stream_;
  /// Held while a job is being handed to CUDA. An abort needs it, so nothing is allocated or loaded under it.
  std::mutex mutex_;
  std::uint64_t started_ = 0;
  std::uint64_t reported_ = 0;
};

}  // namespace rondo::detail
