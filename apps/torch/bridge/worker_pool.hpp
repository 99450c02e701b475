#pragma once

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <functional>
#include <mutex>

namespace rondo_torch {

/// Runs what must stay out of the context's handlers: copies, CUDA calls, and users' callbacks, which need the GIL.
/// Jobs start in order, each when the last has ended or has had a millisecond. A callback may wait for a later
/// operation, so no fixed number of threads would do.
class worker_pool {
 public:
  /// Workers block the signals that the calling thread does. They would otherwise inherit the mask of the context's
  /// thread, which blocks all, and pass that on to any process that a callback starts.
  worker_pool();

  void post(std::function<void()> job);
  /// False if some job has not ended by the deadline.
  bool drain_until(std::chrono::steady_clock::time_point deadline);

 private:
  void add_thread();
  void serve();

  sigset_t blocked_signals_{};
  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable ended_;
  std::deque<std::function<void()>> queue_;
  std::chrono::steady_clock::time_point next_may_start_;
  int threads_ = 0;
  int busy_ = 0;
};

}  // namespace rondo_torch
