#pragma once

#include <cuda_runtime_api.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace rondo::detail {

/// A thread that makes one device's CUDA calls, in order. Any of them may block, which a reactor must not.
/// It sleeps when it has none to make.
class submitter {
 public:
  explicit submitter(int device);
  submitter(const submitter&) = delete;
  submitter& operator=(const submitter&) = delete;
  /// Finishes the jobs, and gives the chores a moment more.
  ~submitter();

  int device() const noexcept { return device_; }
  /// False in a forked child.
  bool has_thread() const noexcept;

  /// `job` is run and destroyed on the thread. It must not throw.
  void post(std::function<void()> job);

  // The rest is for jobs.

  /// Whether the device could be selected.
  cudaError_t status() const noexcept { return status_; }
  /// Calls `chore`, ever less often, until it returns true.
  void keep_trying(std::function<bool()> chore);

 private:
  using clock = std::chrono::steady_clock;

  void run();
  std::function<void()> next_job();
  void do_chores();

  const int device_;
  const int process_;
  cudaError_t status_ = cudaSuccess;
  std::vector<std::function<bool()>> chores_;
  clock::duration chore_interval_{};
  clock::time_point chores_due_;

  std::mutex mutex_;
  /// Destroying one that a thread waits on blocks, and a forked child has the waiting but not the thread.
  std::unique_ptr<std::condition_variable> has_job_ = std::make_unique<std::condition_variable>();
  std::deque<std::function<void()>> jobs_;
  bool is_stopping_ = false;
  std::unique_ptr<std::thread> thread_;
};

}  // namespace rondo::detail
