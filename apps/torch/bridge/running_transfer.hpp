#pragma once

#include <rondo/future.hpp>

#include "apps/torch/bridge/channel.hpp"

#include <boost/asio/cancellation_signal.hpp>

#include <atomic>
#include <mutex>

namespace rondo_torch {

struct process;

fault fault_of(const rondo::failure& diagnosis);
outcome outcome_of(const std::exception_ptr& thrown);

class running_transfer final : public transfer, public std::enable_shared_from_this<running_transfer> {
 public:
  running_transfer(process& home, const terms& how, continuation next);

  void follow(rondo::future<void> operation);
  bool has_ended() const noexcept { return has_ended_; }
  bool ends_on_interrupt() const noexcept { return ends_on_interrupt_; }
  bool holds_up_closing_in_vain() const noexcept { return is_given_up_ && !has_ended_ && !terms_.is_receive; }
  bool is_receive() const noexcept { return terms_.is_receive; }

  bool wait_until(clock::time_point deadline) override;
  void end_on_interrupt() noexcept override { ends_on_interrupt_ = true; }
  void give_up() noexcept override { is_given_up_ = true; }
  void cancel() override;

 private:
  void end(const std::exception_ptr& thrown);

  process& home_;
  const terms terms_;
  std::atomic<bool> has_ended_ = false;
  std::atomic<bool> ends_on_interrupt_ = false;
  std::atomic<bool> is_given_up_ = false;
  /// Used inside handlers only, once the operation runs.
  boost::asio::cancellation_signal cancel_;

  std::mutex mutex_;
  continuation next_;
  outcome outcome_;
  int waiters_ = 0;
};

}  // namespace rondo_torch
