#pragma once

#include <rondo/communicator.hpp>

#include "apps/torch/bridge/running_transfer.hpp"
#include "runtime/async/weak_list.hpp"

namespace rondo_torch {

class open_channel final : public channel, public std::enable_shared_from_this<open_channel> {
 public:
  open_channel(process& home, rondo::communicator joined, std::chrono::milliseconds timeout);

  std::vector<std::shared_ptr<running_transfer>> transfers() { return transfers_.living(); }

  std::shared_ptr<transfer> start(rondo::group calls, const terms& how, continuation next) override;
  std::shared_ptr<transfer> start_barrier(const terms& how, continuation next) override;
  std::shared_ptr<transfer> close() override;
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
};

}  // namespace rondo_torch
