#include "runtime/verbs/completion_service.hpp"

#include "runtime/async/task_group.hpp"

#include <boost/asio/posix/stream_descriptor.hpp>

#include <algorithm>
#include <atomic>
#include <map>

namespace rondo::detail::verbs {
namespace {

/// Lets the reactor watch a descriptor that it must not close.
struct lent_descriptor : asio::posix::stream_descriptor {
  lent_descriptor(const asio::any_io_executor& executor, int file) : asio::posix::stream_descriptor(executor, file) {}
  lent_descriptor(const lent_descriptor&) = delete;
  lent_descriptor& operator=(const lent_descriptor&) = delete;
  ~lent_descriptor() { release(); }
};

bool ruins(const ibv_async_event& event, queue_pair& pair) {
  switch (event.event_type) {
    case IBV_EVENT_DEVICE_FATAL: return true;
    case IBV_EVENT_CQ_ERR: return event.element.cq == pair.inbox().queue();
    // The event may have waited since before the queue pair was made.
    case IBV_EVENT_PORT_ERR: return event.element.port_num == pair.port() && pair.port_trouble().has_value();
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR: return event.element.qp == pair.get();
    default: return false;
  }
}

bool concerns_a_port(const ibv_async_event& event) {
  return event.event_type == IBV_EVENT_PORT_ERR || event.event_type == IBV_EVENT_PORT_ACTIVE ||
         event.event_type == IBV_EVENT_LID_CHANGE || event.event_type == IBV_EVENT_PKEY_CHANGE;
}

}  // namespace

/// Waits for one adapter's events, but only while it has queue pairs, since a wait keeps `run()` from returning.
class event_watch : public std::enable_shared_from_this<event_watch> {
 public:
  explicit event_watch(const std::string& name) : adapter_(std::make_shared<device>(name)) {}

  const std::shared_ptr<device>& adapter() const noexcept { return adapter_; }
  // While there is no queue pair, nobody reads the event of a reset.
  bool has_failed() const {
    ibv_port_attr unused{};
    return has_failed_ || ibv().query_port(adapter_->context(), 1, &unused) != 0;
  }

  void add(const asio::any_io_executor& executor, queue_pair& pair, logger log) {
    const std::lock_guard lock(mutex_);
    pairs_.emplace(&pair, std::move(log));
    if (events_) return;
    events_.emplace(executor, adapter_->event_descriptor());
    wait();
  }

  void remove(queue_pair& pair) noexcept {
    const std::lock_guard lock(mutex_);
    pairs_.erase(&pair);
    if (pairs_.empty()) events_.reset();
  }

  void stop() noexcept {
    const std::lock_guard lock(mutex_);
    events_.reset();
  }

 private:
  void wait() {
    events_->async_wait(lent_descriptor::wait_read, [self = shared_from_this()](boost::system::error_code code) {
      if (!code) self->take_events();
    });
  }

  void take_events() {
    const std::lock_guard lock(mutex_);
    if (!events_) return;
    // Destroying a queue pair waits until its events are acknowledged. The lock keeps it alive for `dispatch`.
    for (ibv_async_event event{}; ibv().get_async_event(adapter_->context(), &event) == 0; dispatch(event))
      ibv().ack_async_event(&event);
    if (errno == EAGAIN) return wait();
    dispatch({.event_type = IBV_EVENT_DEVICE_FATAL});
  }

  void dispatch(const ibv_async_event& event) {
    const std::string_view news = ibv().event_type_str(event.event_type);
    const logger& log = pairs_.begin()->second;
    if (concerns_a_port(event)) {
      log.warn("{} port {} reports: {}", adapter_->name(), event.element.port_num, news);
    } else if (event.event_type == IBV_EVENT_DEVICE_FATAL) {
      log.warn("{} reports: {}", adapter_->name(), news);
      has_failed_ = true;
    } else {
      log.info("{} reports: {}", adapter_->name(), news);
    }
    for (const auto& [pair, unused] : pairs_) {
      if (!ruins(event, *pair)) continue;
      pair->fail(news);
      if (event.event_type == IBV_EVENT_CQ_ERR)
        pair->inbox().shared().fail(pair->reported_failure().value_or(failure()));
    }
  }

  std::shared_ptr<device> adapter_;
  std::atomic<bool> has_failed_ = false;
  std::mutex mutex_;
  std::map<queue_pair*, logger> pairs_;
  std::optional<lent_descriptor> events_;
};

completion_service& completion_service::of(const asio::any_io_executor& executor) {
  return asio::use_service<completion_service>(asio::query(executor, asio::execution::context));
}

std::shared_ptr<device> completion_service::open(const std::string& name) {
  const std::lock_guard lock(mutex_);
  std::erase_if(watches_, [](const auto& watch) { return watch->adapter().use_count() == 1 && watch->has_failed(); });
  for (const auto& watch : watches_) {
    if (watch->adapter()->name() == name && !watch->has_failed()) return watch->adapter();
  }
  return watches_.emplace_back(std::make_shared<event_watch>(name))->adapter();
}

std::shared_ptr<queue_pair> completion_service::make_queue_pair(const asio::any_io_executor& executor,
                                                                const std::shared_ptr<completion_queue>& completions,
                                                                queue_setup setup, logger log) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<event_watch> watch =
      *std::ranges::find(watches_, completions->adapter(), &event_watch::adapter);
  std::shared_ptr<queue_pair> made(new queue_pair(completions, setup), [watch](queue_pair* pair) {
    watch->remove(*pair);
    delete pair;
  });
  watch->add(executor, *made, std::move(log));
  return made;
}

asio::awaitable<void> completion_service::async_wait(completion_set& queues, time_point latest) {
  if (!queues.prepare_sleep()) co_return;
  const asio::any_io_executor executor = co_await asio::this_coro::executor;
  const auto readable = std::make_shared<strand_event>(executor);
  lent_descriptor file(executor, queues.file());
  file.async_wait(lent_descriptor::wait_read, [readable](boost::system::error_code) { readable->notify(); });
  co_await readable->wait(latest);
}

// Requests that are in flight end with their queue pairs, whose owners the context shuts down too.
void completion_service::shutdown() {
  for (const auto& watch : watches_) watch->stop();
}

}  // namespace rondo::detail::verbs
