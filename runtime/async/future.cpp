#include <rondo/future.hpp>

#include "runtime/errors/raise.hpp"
#include "runtime/os/clock.hpp"

namespace rondo::detail {

outcome outcome::of(const failure& diagnosis) { return {diagnosis.code, std::make_exception_ptr(error(diagnosis))}; }

outcome chain_cancelled() { return outcome::of({errc::cancelled, "cancelled before its continuation ran"}); }

void throw_empty_future() { raise(errc::invalid_state, "the future is empty: it was consumed or moved from"); }

asio::any_io_executor executor_of(const operation_owner* owner) {
  asio::any_io_executor executor = owner ? owner->get_executor() : nullptr;
  return executor ? executor : asio::system_executor();
}

time_point after(std::chrono::duration<long double> timeout) noexcept {
  if (!(timeout < std::chrono::years(100))) return never;
  return clock::now() + std::chrono::ceil<clock::duration>(std::max(timeout, timeout.zero()));
}

bool may_resume_inline(bool was_brief) noexcept {
  constexpr int longest_streak = 64;
  constexpr int brief_calls_in_one = 32;
  constexpr auto longest_time = std::chrono::microseconds(100);
  constexpr int longest_stride = 16;
  thread_local constinit struct {
    int length = 0;
    time_point ends;
    // Reading the clock costs half of a small broadcast, so while time passes slowly it is read only every few calls,
    // and whenever the kernel's coarse clock has ticked.
    int stride = 1;
    int until_reading = 0;
    time_point last_reading;
    time_point last_tick;
  } streak;

  const bool is_first = streak.length == 0;
  streak.length += was_brief ? 1 : brief_calls_in_one;
  if (streak.length > longest_streak * brief_calls_in_one) {
    streak.length = streak.until_reading = 0;
    return false;
  }
  const time_point tick = coarse_now();
  if (std::exchange(streak.last_tick, tick) == tick && was_brief && --streak.until_reading > 0) return true;

  const time_point now = clock::now();
  const bool is_quick = now - std::exchange(streak.last_reading, now) < longest_time / 4;
  streak.until_reading = streak.stride = is_quick ? std::min(2 * streak.stride, longest_stride) : 1;
  if (is_first) streak.ends = now + longest_time;
  if (now < streak.ends) return true;
  streak.length = streak.until_reading = 0;
  return false;
}

void future_chain::add(const std::shared_ptr<operation_owner>& owner, canceller cancel_upstream) {
  std::unique_lock lock(mutex_);
  if (!origin_) origin_ = owner;
  upstream_.push_back(cancel_upstream);
  const std::optional<cancel_reason> reason = cancelled_;
  lock.unlock();
  if (reason) cancel_upstream(*reason);
}

bool future_chain::is_cancelled() const {
  const std::lock_guard lock(mutex_);
  return cancelled_.has_value();
}

asio::any_io_executor future_chain::get_executor() const {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<operation_owner> origin = origin_;
  lock.unlock();
  return origin ? origin->get_executor() : nullptr;
}

const io_core* future_chain::core() const noexcept {
  const std::lock_guard lock(mutex_);
  return origin_ ? origin_->core() : nullptr;
}

void future_chain::cancel(const void* /*id*/, cancel_reason reason) noexcept {
  std::vector<canceller> upstream;
  {
    const std::lock_guard no_continuation(running_);
    const std::lock_guard lock(mutex_);
    cancelled_ = reason;
    upstream = upstream_;
  }
  for (const canceller& cancel_upstream : upstream) cancel_upstream(reason);
}

}  // namespace rondo::detail
