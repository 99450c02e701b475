#pragma once

#include "runtime/verbs/completion_queue.hpp"

namespace rondo::detail::verbs {

/// A completion queue for each adapter, and one descriptor to sleep on for all. Any thread may use it, but only one may
/// sleep on it.
class completion_set {
 public:
  completion_set();

  std::shared_ptr<completion_queue> queue_of(const std::shared_ptr<device>& adapter);

  /// False if any inbox holds something that has come since the last call: its owner may have looked too early.
  /// Otherwise the next completion makes `file` readable.
  bool prepare_sleep();
  int file() const noexcept { return epoll_.get(); }

 private:
  descriptor epoll_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<completion_queue>> queues_;
};

}  // namespace rondo::detail::verbs
