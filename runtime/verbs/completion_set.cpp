#include "runtime/verbs/completion_set.hpp"

#include <sys/epoll.h>

#include <array>

namespace rondo::detail::verbs {

completion_set::completion_set() : epoll_(descriptor::open([] { return ::epoll_create1(EPOLL_CLOEXEC); })) {
  if (!epoll_) raise_system("making an epoll instance");
}

std::shared_ptr<completion_queue> completion_set::queue_of(const std::shared_ptr<device>& adapter) {
  const std::lock_guard lock(mutex_);
  for (const std::shared_ptr<completion_queue>& each : queues_) {
    if (each->adapter() == adapter && !each->fault()) return each;
  }
  auto made = std::make_shared<completion_queue>(adapter);
  epoll_event wanted{EPOLLIN, {.ptr = made.get()}};
  if (::epoll_ctl(file(), EPOLL_CTL_ADD, made->channel(), &wanted) != 0) raise_system("watching a completion channel");
  return queues_.emplace_back(std::move(made));
}

bool completion_set::prepare_sleep() {
  const std::lock_guard lock(mutex_);
  std::array<epoll_event, 16> ready{};
  const int count = std::max(::epoll_wait(file(), ready.data(), ready.size(), 0), 0);
  for (const epoll_event& each : std::span(ready).first(count)) static_cast<completion_queue*>(each.data.ptr)->arm();

  bool has_news = false;
  std::erase_if(queues_, [&](const std::shared_ptr<completion_queue>& each) {
    has_news |= each->take_news();
    if (!each->fault()) return false;
    // The channel of an adapter that is gone stays readable.
    ::epoll_ctl(file(), EPOLL_CTL_DEL, each->channel(), nullptr);
    return true;
  });
  return !has_news;
}

}  // namespace rondo::detail::verbs
