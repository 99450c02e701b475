#pragma once

#include <rondo/communicator.hpp>

#include "apps/torch/bridge/running_transfer.hpp"
#include "runtime/async/weak_list.hpp"

#include <map>

namespace rondo_torch {

class open_channel final : public channel, public std::enable_shared_from_this<open_channel> {
 public:
  open_channel(process& home, rondo::communicator joined, std::chrono::milliseconds timeout);
  static std::unique_ptr<pending_channel> when_formed(
      process& home, rondo::future<rondo::communicator> forming, std::chrono::milliseconds timeout,
      std::function<void()> on_success = [] {});

  std::vector<std::shared_ptr<running_transfer>> transfers() { return transfers_.living(); }

  std::shared_ptr<transfer> start(rondo::group calls, const terms& how, continuation next) override;
  std::shared_ptr<transfer> start_barrier(const terms& how, continuation next) override;
  std::shared_ptr<transfer> start_receive_from_any(rondo::buffer_view data, int tag, std::shared_ptr<arrival> found,
                                                   continuation next) override;
  std::unique_ptr<pending_channel> form_subgroup(const std::vector<int>& ranks, const std::string& purpose,
                                                 std::chrono::milliseconds timeout) override;
  std::unique_ptr<pending_channel> recover(std::optional<std::chrono::milliseconds> timeout) override;
  std::vector<int> new_ranks() const override { return communicator_.recovery().value_or(rondo::recovery()).new_ranks; }
  int rank() const override { return communicator_.rank(); }
  int size() const override { return communicator_.size(); }
  std::shared_ptr<transfer> close() override;
  void leave(std::string_view reason) override;
  void abort(std::string_view reason) override { communicator_.abort(reason); }
  outcome failure() const override;
  std::chrono::milliseconds timeout() const noexcept override { return timeout_; }
  void set_timeout(std::chrono::milliseconds timeout) noexcept override { timeout_ = timeout; }

 private:
  rondo::call_options options_for(const terms& how) const;
  std::shared_ptr<transfer> follow(rondo::future<void> operation, const terms& how, continuation next);

  process& home_;
  rondo::communicator communicator_;
  std::atomic<std::chrono::milliseconds> timeout_;
  rondo::detail::weak_list<running_transfer> transfers_;
  std::once_flag closing_;
  std::shared_ptr<transfer> goodbye_;
  std::mutex mutex_;
  /// How many subgroups have been formed of each list of ranks, for each purpose. That names the next one on all its
  /// members, whereas PyTorch's names can differ between them after a failure.
  std::map<std::pair<std::string, std::vector<int>>, int> subgroups_;
};

}  // namespace rondo_torch
