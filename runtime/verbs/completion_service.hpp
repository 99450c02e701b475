#pragma once

#include "runtime/async/io_core.hpp"
#include "runtime/log/logger.hpp"
#include "runtime/os/clock.hpp"
#include "runtime/verbs/completion_set.hpp"
#include "runtime/verbs/queue_pair.hpp"

#include <boost/asio/awaitable.hpp>

#include <mutex>
#include <vector>

namespace rondo::detail::verbs {

class event_watch;

/// The adapters of one context, and the queues on them. It has no thread, and costs nothing while idle.
///
/// A queue's owner polls it in batches, in the `poller`'s turns, while work is hot. Then it arms the queue, polls once
/// more, and sleeps on the queue's channel in the reactor. Meanwhile the service waits there for each adapter's
/// asynchronous events: it logs them, and fails the queue pairs that one has ruined. Any thread may use it.
class completion_service final : public asio::execution_context::service {
 public:
  static inline asio::execution_context::id id;

  explicit completion_service(asio::execution_context& context) : service(context) {}
  static completion_service& of(const asio::any_io_executor& executor);

  /// The same object each time, so that what one link has pinned serves all, until the adapter fails.
  std::shared_ptr<device> open(const std::string& name);

  /// The queue's adapter is from `open`. While the result lives, `run()` does not return. It may outlive the context.
  std::shared_ptr<queue_pair> make_queue_pair(const asio::any_io_executor& executor,
                                              const std::shared_ptr<completion_queue>& completions, queue_setup setup,
                                              logger log);

  /// Sleeps until something may have completed, or until `latest`. Await it on a strand.
  static asio::awaitable<void> async_wait(completion_set& queues, time_point latest);

 private:
  void shutdown() override;

  std::mutex mutex_;
  std::vector<std::shared_ptr<event_watch>> watches_;
};

}  // namespace rondo::detail::verbs
