#include "runtime/async/poller.hpp"

#include <rondo/detail/post.hpp>
#include <rondo/detail/recycling_allocator.hpp>

#include "runtime/os/processor.hpp"

#include <boost/asio/bind_allocator.hpp>

#include <sched.h>

#include <random>

namespace rondo::detail {
namespace {

template <class Handler>
auto recycled(Handler handler) {
  return asio::bind_allocator(recycling_allocator<void>(), std::move(handler));
}

}  // namespace

/// What the pollers of one context know of each other.
class poller_service final : public asio::execution_context::service {
 public:
  static inline asio::execution_context::id id;

  explicit poller_service(asio::execution_context& context) : service(context) {
    std::random_device entropy;
    identity = std::uniform_int_distribution<std::uint64_t>()(entropy);
  }

  static poller_service& of(const asio::any_io_executor& executor) {
    return asio::use_service<poller_service>(asio::query(executor, asio::execution::context));
  }

  std::uint64_t identity;
  std::atomic<int> turns_posted = 0;

 private:
  void shutdown() override {}
};

std::uint64_t context_identity(const asio::any_io_executor& executor) { return poller_service::of(executor).identity; }

poller::poller(const asio::any_io_executor& executor, std::weak_ptr<client> owner,
               std::optional<spin_policy::duration> fixed_spin, contention rivals)
    : executor_(executor),
      work_(asio::prefer(executor, asio::execution::outstanding_work.tracked)),
      service_(poller_service::of(executor)),
      client_(std::move(owner)),
      rivals_(rivals),
      spin_(fixed_spin, rivals),
      alarm_(std::make_shared<alarm>(asio::steady_timer(executor))) {}

poller::~poller() {
  while (!watches_.empty()) forget(watches_.begin()->first);
  alarm_->timer.cancel();
  begin_turn();
}

bool poller::has_spun_enough(time_point now) noexcept {
  if (spin_ends_ == time_point()) {
    spin_ends_ = now + spin_.limit();
    has_slept_ = false;
  }
  if (now < spin_ends_ && now >= core_is_contested_until_) return false;
  if (!std::exchange(has_slept_, true) && now >= spin_ends_) spin_.wasted();
  return true;
}

// Yielding to a peer is far cheaper than sleeping. Yielding to a thread that computes costs its whole time slice,
// whereas a sleeper that is woken gets the core back at once.
void poller::yield_core(time_point now) noexcept {
  constexpr auto time_slice = std::chrono::milliseconds(1);
  ::sched_yield();
  const time_point back = clock::now();
  if (back - now > time_slice) core_is_contested_until_ = back + (10 * time_slice);
}

bool poller::pause(time_point now) noexcept {
  if (rivals_.for_core && !rivals_.for_thread) yield_core(now);
  // Another communicator that is waiting for its turn may be the one that our peer is waiting for.
  if (rivals_.for_thread || service_.turns_posted.load(std::memory_order_relaxed) > (turn_posted_ ? 1 : 0)) {
    return false;
  }
  relax();
  return true;
}

bool poller::wait_briefly(int earlier_waits) noexcept {
  constexpr int most_spins = 64;
  constexpr int most_yields = 4;
  if (!spin_.is_paying() || rivals_.for_thread) return false;
  if (!rivals_.for_core) {
    relax();
    return earlier_waits < most_spins;
  }
  const time_point now = clock::now();
  if (earlier_waits >= most_yields || now < core_is_contested_until_) return false;
  yield_core(now);
  return true;
}

void poller::request_turn() {
  if (std::exchange(turn_posted_, true)) return;
  ++service_.turns_posted;
  post_with_allocator(executor_, recycled([owner = client_.lock()] { owner->wake(event::turn); }));
}

void poller::begin_turn() noexcept {
  if (std::exchange(turn_posted_, false)) --service_.turns_posted;
}

void poller::watch(int file, direction way, event cause) {
  auto found = watches_.find(file);
  if (found == watches_.end()) {
    auto entry = std::make_shared<watched>(asio::posix::stream_descriptor(executor_, file));
    found = watches_.emplace(file, std::move(entry)).first;
  }
  const std::shared_ptr<watched>& entry = found->second;
  std::atomic<bool>& armed = entry->armed.at(static_cast<std::size_t>(way));
  if (armed.exchange(true)) return;
  using asio::posix::descriptor_base;
  entry->file.async_wait(way == direction::read ? descriptor_base::wait_read : descriptor_base::wait_write,
                         recycled([entry, &armed, cause, owner = client_.lock()](boost::system::error_code code) {
                           armed = false;
                           if (code != asio::error::operation_aborted) owner->wake(cause);
                         }));
}

void poller::forget(int file) noexcept {
  if (const auto entry = watches_.extract(file)) entry.mapped()->file.release();
}

void poller::restart_alarm(time_point when) {
  alarm_->set_for = when;
  alarm_->timer.expires_at(when);
  alarm_->timer.async_wait(recycled([entry = alarm_, owner = client_.lock()](boost::system::error_code code) {
    if (code) return;
    entry->set_for = never;
    owner->wake(event::control);
  }));
}

}  // namespace rondo::detail
