#pragma once

#include "apps/torch/backend/work.hpp"

#include <c10/util/FunctionRef.h>

#include <atomic>
#include <deque>
#include <set>
#include <thread>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace rondo_torch {

/// What PyTorch says of a process group when it makes one.
struct group_setup {
  /// `rondo`, or `gloo` where it stands in for that.
  std::string backend_name;
  c10::intrusive_ptr<c10d::Store> store;
  /// A channel's own take their place.
  int rank = 0;
  int size = 1;
  std::chrono::milliseconds timeout{};
  /// Empty for the default group, and where they are not known.
  std::vector<std::uint64_t> global_ranks;
  bool is_default_group = false;
};

/// One process group. Each of its operations is a `rondo::group`, so the coalesced forms are loops.
///
/// Where PyTorch 2.14 has renamed a function, this overrides the old name, to which the new one forwards.
class backend final : public c10d::Backend {
 public:
  using handle = c10::intrusive_ptr<c10d::Work>;
  using tensors = std::vector<at::Tensor>;
  using tensor_lists = std::vector<tensors>;

  /// Without a channel, it has no members until it is reconfigured.
  backend(group_setup given, std::shared_ptr<channel> link);
  ~backend() override;
  /// Forms a group whose ranks meet in its store.
  static c10::intrusive_ptr<backend> join(group_setup given);
  /// Forms a group of some of this one's ranks, which alone call this.
  c10::intrusive_ptr<backend> subgroup(group_setup given, const std::vector<int>& ranks, const std::string& purpose);
  bool is_formed() const { return members_.load()->link != nullptr; }

  // NOLINTNEXTLINE(readability-const-return-type)
  const std::string getBackendName() const override { return name_; }
  c10::intrusive_ptr<Options> getBackendOptions() override;
  void setTimeout(std::chrono::milliseconds timeout) override;
  /// Every rank counts from 0.
  void setSequenceNumberForGroup() override {}
  std::uint64_t getSequenceNumberForGroup() override { return collectives_; }
  void enableCollectivesTiming() override { is_timed_ = true; }
  // NOLINTNEXTLINE(*-use-override, *-identifier-naming): it is virtual since PyTorch 2.16.
  bool collectivesTimingEnabled() const { return is_timed_; }
  c10d::ErrorType getError() override;
  void abort() override;
  void shutdown() override;

  bool supportsSplitting() const override { return true; }
  c10::intrusive_ptr<Backend> split(const c10::intrusive_ptr<c10d::Store>& store, const std::vector<int>& ranks,
                                    const c10::intrusive_ptr<Options>& opts) override;
  c10::intrusive_ptr<Backend> merge(const c10::intrusive_ptr<c10d::Store>& store,
                                    const c10::intrusive_ptr<Options>& opts, const int& rank, const int& size) override;
  bool supportsShrinking() const override { return true; }
  c10::intrusive_ptr<Backend> shrink(const std::vector<std::int64_t>& excluded, int flags,
                                     const c10::intrusive_ptr<Options>& opts) override;
#ifdef C10D_BACKEND_HAS_RECONFIGURE
  bool supportsReconfigure() const override { return true; }
  c10d::ReconfigureHandle get_reconfigure_handle() const override { return handle_; }
  handle reconfigure(const c10d::ReconfigureOptions& opts) override;
  /// Goes on with the survivors. Returns the new rank of each old one, or -1.
  std::vector<int> recover(std::optional<std::chrono::milliseconds> timeout);
#endif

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
    /// As in `work::details`.
    std::shared_ptr<const arrival> sender;
  };

  /// What recovering and reconfiguring replace.
  struct members {
    std::shared_ptr<channel> link;
    std::vector<std::uint64_t> global_ranks;
    /// Ends each diagnosis, since Rondo knows only the ranks within a group.
    std::shared_ptr<const std::string> note;
  };
  using starter = c10::function_ref<std::shared_ptr<transfer>(channel&, continuation)>;

  template <class TorchOptions>
  static terms terms_of(const TorchOptions& opts) {
    return {opts.timeout == c10d::kUnsetTimeout ? std::nullopt : std::optional(opts.timeout)};
  }

  /// Starts what `describe` puts into a call. While this thread is coalescing, that is the batch, and the result null.
  handle submit(const label& name, const terms& how, c10::function_ref<void(call&)> describe);
  handle launch(const label& name, const terms& how, call next);
  handle launch(const label& name, const terms& how, call next, starter start);
  void add_all_gather(call& next, at::TensorList outputs, const at::Tensor& input) const;
  int root_of(std::int64_t root) const;

  /// Throws unless the group is formed.
  std::shared_ptr<const members> current() const;
  void set_members(std::shared_ptr<channel> link, std::vector<std::uint64_t> global_ranks);
  group_setup setup_for(const std::vector<int>& ranks, std::chrono::milliseconds timeout) const;

  const std::string name_;
  const c10::intrusive_ptr<c10d::Store> store_;
  /// Names this backend among those that reconfigure together.
  const std::string handle_;
  std::set<std::int64_t> configurations_;
  std::atomic<std::shared_ptr<const members>> members_;
  std::atomic<std::chrono::milliseconds> timeout_;
  std::atomic<bool> is_timed_ = false;
  std::atomic<std::uint64_t> collectives_ = 0;
  std::atomic<std::thread::id> coalescing_thread_;
  call batch_;
  std::mutex mutex_;
  /// Collectives whose results may still be on their way from a copy. A barrier waits for them.
  std::deque<std::shared_future<void>> unwritten_;
};

}  // namespace rondo_torch
