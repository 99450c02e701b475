#include <rondo/detail/future_state.hpp>

#include "runtime/async/event_loop.hpp"
#include "runtime/async/io_core.hpp"
#include "runtime/errors/raise.hpp"
#include "runtime/os/wait_limit.hpp"

#include <boost/asio/post.hpp>

namespace rondo::detail {

outcome broken_promise() {
  return outcome::of({errc::broken_promise, make_error_code(errc::broken_promise).message()});
}

void future_state_base::become_ready(std::unique_lock<std::mutex> held) noexcept {
  ready_.store(true, std::memory_order_release);
  event_loop* const loop = waited_in_;
  held.unlock();
  became_ready_.notify_all();
  if (loop != nullptr) loop->notify();
}

bool future_state_base::wait_until(time_point deadline) {
  if (ready() || (deadline != never && deadline <= clock::now())) return ready();
  const io_core* const core = owner_->core();
  if (core == nullptr) return sleep_until(deadline);
  event_loop* const loop = core->loop().get();
  if (loop != nullptr) loop->refuse_forked_child();
  core->with_executor([](const asio::any_io_executor& executor) {
    if (!runs_in_this_thread(executor)) return;
    raise(errc::would_deadlock, "waiting for a future would block a thread that runs its io_context: use co_await");
  });

  if (loop != nullptr) {
    {
      const std::lock_guard held(mutex_);
      waited_in_ = loop;
    }
    loop->wait_until(deadline, [this] { return ready(); });
  } else {
    wait_and_watch(*core, deadline);
  }
  // If the context is being destroyed, the promise is about to be broken.
  return ready() || sleep_until(deadline);
}

bool future_state_base::sleep_until(time_point deadline) {
  std::unique_lock held(mutex_);
  return became_ready_.wait_until(held, within_wait_limit(deadline), [this] { return ready(); });
}

// Posts a handler now and then, to see whether anyone runs the context. Returns early once it has warned.
void future_state_base::wait_and_watch(const io_core& core, time_point deadline) {
  using namespace std::chrono_literals;
  const auto ends_within = [&](clock::duration time) {
    return sleep_until(std::min(deadline, clock::now() + time)) || clock::now() >= deadline;
  };
  while (!ends_within(1s)) {
    const auto has_run = std::make_shared<std::atomic<bool>>(false);
    core.with_executor(
        [&](const asio::any_io_executor& executor) { asio::post(executor, [has_run] { *has_run = true; }); });
    if (ends_within(2s)) return;
    if (*has_run) continue;
    return (core.log() ? core.log() : logger("rondo", log_level::warn, {}))
        .warn(
            "a thread waits for a future, but its io_context has run no handler for 2 s: call run() on another "
            "thread, or use rondo::context, which runs itself");
  }
}

}  // namespace rondo::detail
