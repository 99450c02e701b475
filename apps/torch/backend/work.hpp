#pragma once

#include "apps/torch/backend/staging.hpp"
#include "apps/torch/bridge/channel.hpp"

#include <future>
#include <torch/csrc/distributed/c10d/Work.hpp>

namespace rondo_torch {

/// How an operation appears to PyTorch's profiler.
struct label {
  c10d::OpType type;
  const char* title;
  at::TensorList inputs;
};

/// `ValueError` for a bad argument, else `DistBackendError`. Its text is the diagnosis, and then `note`.
std::exception_ptr exception_for(const fault& diagnosis, const std::string& note = {});

/// What a diagnosis needs in order to be understood outside a group of these ranks. It may be empty.
std::string note_on(const std::vector<std::uint64_t>& global_ranks);

/// One operation, as PyTorch holds it. Its future is its only state, so the two never disagree.
class work final : public c10d::Work {
 public:
  struct details {
    std::uint64_t sequence_number = 0;
    std::chrono::milliseconds timeout{};
    bool is_timed = false;
    /// Only a receive has one.
    std::shared_ptr<const arrival> sender;
  };

  work(int rank, const label& name, staging tensors, details given);

  void follow(std::shared_ptr<transfer> running) { transfer_ = std::move(running); }
  /// Finishes the staging unless there is a fault, and completes the future. `note` ends the fault's text.
  void settle(const outcome& result, const std::string& note) noexcept;
  /// Becomes ready when the results have been written. It may be called once, before the operation starts.
  std::shared_future<void> written() { return written_.emplace().get_future(); }

  bool isCompleted() override { return future_->completed(); }
  bool isSuccess() const override { return !future_->hasError(); }
  std::exception_ptr exception() const override { return future_->exception_ptr(); }
  std::vector<at::Tensor> result() override;
  bool wait(std::chrono::milliseconds timeout) override;
  /// The base class would hold the stream, on which the results may still have to be copied.
  void blockCurrentStream() override { wait(kNoTimeout); }
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFutureResult() override;
  // NOLINTNEXTLINE(*-use-override, *-identifier-naming): it is virtual since PyTorch 2.16.
  bool hasFutureResult() const { return true; }
  void abort() override;
  int sourceRank() const override;
  float getDuration() const override;
  std::uint64_t getSequencenumber() const override { return details_.sequence_number; }
  // NOLINTNEXTLINE(*-use-override): PyTorch 2.11 lacks it.
  std::chrono::milliseconds getTimeout() const { return details_.timeout; }

 private:
  staging tensors_;
  const details details_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
  std::shared_ptr<transfer> transfer_;
  std::optional<std::promise<void>> written_;
  std::atomic<bool> is_aborted_ = false;
  clock::time_point started_;
  // These two are set before the future completes.
  clock::time_point ended_;
  bool has_timed_out_ = false;
};

}  // namespace rondo_torch
