#pragma once

#include "apps/torch/backend/work.hpp"

#include <c10/util/FunctionRef.h>

#include <atomic>
#include <deque>
#include <thread>
#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace rondo_torch {

/// One process group. Each of its operations is a `rondo::group`, so the coalesced forms are loops.
///
/// Where PyTorch 2.14 has renamed a function, this overrides the old name, to which the new one forwards.
class backend final : public c10d::Backend {
 public:
  using handle = c10::intrusive_ptr<c10d::Work>;
  using tensors = std::vector<at::Tensor>;
  using tensor_lists = std::vector<tensors>;

  /// `note` ends each diagnosis.
  backend(int rank, int size, std::shared_ptr<channel> link, std::string note);
  ~backend() override;

  // NOLINTNEXTLINE(readability-const-return-type)
  const std::string getBackendName() const override { return "rondo"; }
  c10::intrusive_ptr<Options> getBackendOptions() override;
  void setTimeout(std::chrono::milliseconds timeout) override { channel_->set_timeout(timeout); }
  std::uint64_t getSequenceNumberForGroup() override { return collectives_; }
  c10d::ErrorType getError() override;
  void abort() override { channel_->abort("its process group was aborted"); }
  void shutdown() override;

  void startCoalescing() override;
  handle endCoalescing() override;

  handle barrier(const c10d::BarrierOptions& opts) override;
  void monitoredBarrier(const c10d::BarrierOptions& opts, bool names_all_ranks) override;

  handle allreduce(tensors& data, const c10d::AllreduceOptions& opts) override;
  handle allreduce_sparse(tensors& data, const c10d::AllreduceOptions& opts) override;
  handle allreduce_coalesced(tensors& data, const c10d::AllreduceCoalescedOptions& opts) override;
  handle reduce(tensors& data, const c10d::ReduceOptions& opts) override;
  handle reduce_scatter(tensors& outputs, tensor_lists& inputs, const c10d::ReduceScatterOptions& opts) override;
  handle _reduce_scatter_base(at::Tensor& output, at::Tensor& input, const c10d::ReduceScatterOptions& opts) override;
  handle reduce_scatter_tensor_coalesced(tensors& outputs, tensors& inputs,
                                         const c10d::ReduceScatterOptions& opts) override;

  handle broadcast(tensors& data, const c10d::BroadcastOptions& opts) override;
  handle allgather(tensor_lists& outputs, tensors& inputs, const c10d::AllgatherOptions& opts) override;
  handle allgather_coalesced(tensor_lists& outputs, tensors& inputs, const c10d::AllgatherOptions& opts) override;
  handle _allgather_base(at::Tensor& output, at::Tensor& input, const c10d::AllgatherOptions& opts) override;
  handle allgather_into_tensor_coalesced(tensors& outputs, tensors& inputs,
                                         const c10d::AllgatherOptions& opts) override;
  handle gather(tensor_lists& outputs, tensors& inputs, const c10d::GatherOptions& opts) override;
  // NOLINTNEXTLINE(*-use-override): PyTorch has it only since 2.14.
  handle gather_single(at::Tensor& output, at::Tensor& input, const c10d::GatherOptions& opts);
  handle scatter(tensors& outputs, tensor_lists& inputs, const c10d::ScatterOptions& opts) override;
  handle alltoall(tensors& outputs, tensors& inputs, const c10d::AllToAllOptions& opts) override;
  handle alltoall_base(at::Tensor& output, at::Tensor& input, std::vector<std::int64_t>& output_rows,
                       std::vector<std::int64_t>& input_rows, const c10d::AllToAllOptions& opts) override;

  handle send(tensors& data, int peer, int tag) override;
  handle recv(tensors& data, int peer, int tag) override;
  handle recvAnysource(tensors& data, int tag) override;

 private:
  struct call : staging {
    rondo::group operations;
  };

  template <class TorchOptions>
  static terms terms_of(const TorchOptions& opts) {
    return {opts.timeout == c10d::kUnsetTimeout ? std::nullopt : std::optional(opts.timeout)};
  }

  /// Starts what `describe` puts into a call. While this thread is coalescing, that is the batch, and the result null.
  handle submit(const label& name, const terms& how, c10::function_ref<void(call&)> describe);
  /// Without `operations`, it starts a barrier.
  handle launch(const label& name, const terms& how, staging staged, std::optional<rondo::group> operations);
  void add_all_gather(call& next, at::TensorList outputs, const at::Tensor& input) const;
  int root_of(std::int64_t root) const;

  const std::shared_ptr<channel> channel_;
  const std::shared_ptr<const std::string> note_;
  std::atomic<std::uint64_t> collectives_ = 0;
  std::atomic<std::thread::id> coalescing_thread_;
  call batch_;
  std::mutex mutex_;
  /// Collectives whose results may still be on their way from a copy. A barrier waits for them.
  std::deque<std::shared_future<void>> unwritten_;
};

}  // namespace rondo_torch
