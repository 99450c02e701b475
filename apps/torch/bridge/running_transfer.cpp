#include "apps/torch/bridge/running_transfer.hpp"

#include "apps/torch/bridge/process.hpp"
#include "runtime/async/context_access.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/post.hpp>

namespace rondo_torch {

fault fault_of(const rondo::failure& diagnosis) {
  if (diagnosis.code == rondo::errc::invalid_argument) return {fault::kind::bad_argument, diagnosis.message};
  return {diagnosis.code == rondo::errc::timed_out ? fault::kind::timeout : fault::kind::other, diagnosis.message};
}

outcome outcome_of(const std::exception_ptr& thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
    return std::nullopt;
  } catch (const rondo::error& error) {
    return fault_of(error.failure());
  } catch (const std::exception& error) {
    return fault(fault::kind::other, error.what());
  }
}

running_transfer::running_transfer(process& home, const terms& how, continuation next)
    : home_(home), terms_(how), next_(std::move(next)) {}

void running_transfer::follow(rondo::future<void> operation) {
  ++home_.running_transfers;
  operation(boost::asio::bind_cancellation_slot(
      cancel_.slot(), [self = shared_from_this()](const std::exception_ptr& thrown) { self->end(thrown); }));
}

void running_transfer::cancel() {
  home_.refuse_child();
  boost::asio::post(home_.io.get_executor(),
                    [self = shared_from_this()] { self->cancel_.emit(boost::asio::cancellation_type::terminal); });
}

void running_transfer::end(const std::exception_ptr& thrown) {
  {
    const std::lock_guard lock(mutex_);
    outcome_ = outcome_of(thrown);
    if (waiters_ == 0) home_.workers.post([next = std::exchange(next_, nullptr), result = outcome_] { next(result); });
    has_ended_ = true;
  }
  --home_.running_transfers;
}

bool running_transfer::wait_until(clock::time_point deadline) {
  home_.refuse_child();
  std::unique_lock lock(mutex_);
  if (has_ended_) return true;
  ++waiters_;
  lock.unlock();
  rondo::detail::context_access::wait_until(home_.io, deadline, [this] { return has_ended(); });
  lock.lock();
  --waiters_;
  if (!has_ended_) return false;
  const continuation next = std::exchange(next_, nullptr);
  lock.unlock();
  if (next) next(outcome_);
  return true;
}

}  // namespace rondo_torch
