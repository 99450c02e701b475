#pragma once

#include "collectives/engine/dependencies.hpp"
#include "collectives/engine/run.hpp"

namespace rondo::detail {

/// Runs any plans on any links: a window of collectives at once, which begin and finish in the order of their numbers.
/// It never blocks, and knows nothing of Asio.
class engine {
 public:
  engine(int rank, routes& links, statistics& counts, const message_limits& limits);

  /// `op` must have its `work` and its whole signature, and the number after the last one's.
  void submit(operation& op);

  /// Whether a `straight_run` may be tried: nothing is running, and no message of a later collective has been seen.
  bool is_idle() const noexcept { return queue_.empty() && shared_.watched.empty(); }
  /// True if the collective has finished. If not, it must be the next to be submitted, and goes on where it stopped.
  bool try_straight(const straight_run& prepared, const straight_run::arguments& given) noexcept try {
    if (!prepared.attempt(given, shared_.links, shared_.counts, straight_progress_)) return false;
    straight_progress_ = {};
    return true;
  } catch (...) {
    straight_fault_ = std::current_exception();
    return false;
  }
  /// The buffer of all barriers. Nobody reads their results.
  std::byte* barrier_token() noexcept { return &token_; }

  /// Does a bounded amount of work, moves what it finishes to `finished`, and says whether anything happened.
  /// Throws `link_fault`, `disagreement`, `device_fault`, or what a user's reduction threw.
  bool poll(operation_list& finished);

  /// Oldest first.
  operation_list& operations() noexcept { return queue_; }
  const operation_list& operations() const noexcept { return queue_; }
  /// Whether all operations but the newest have begun, so that a poll may begin that too.
  bool is_keeping_up() const noexcept { return queue_.size() <= shared_.window.size() + 1; }

  /// Whether the ranks have lately all used device memory. It changes after the same collective on every rank, in a
  /// poll that begins no later one.
  bool wants_device_chunks() const noexcept { return wants_device_chunks_; }

  /// A peer that the oldest collective last found no message from, or else no room at; or -1.
  int awaited_peer() const noexcept;

  /// Stops touching buffers, and leaves the operations for the caller to take.
  void quiesce() noexcept;
  /// Comes after `quiesce`, once the links are gone: until then a peer may be reading scratch that was lent to it.
  void free_scratch() noexcept;

 private:
  void begin_runs();
  bool may_begin(const operation& op);
  void poll_links();
  void advance_runs();
  void finish_runs(operation_list& finished);
  [[noreturn]] void raise_mismatch(const stray_message& stray) const;
  run& run_of(std::uint64_t number) const noexcept { return *runs_[number % window_size]; }

  run::shared_state shared_;
  operation_list queue_;
  /// The first in `queue_` that has not begun.
  operation* next_ = nullptr;
  /// What `dependencies_` has said of `next_`, once it has been asked.
  std::optional<std::uint64_t> next_waits_for_;
  dependencies dependencies_;

  std::array<std::unique_ptr<run>, window_size> runs_;
  std::vector<std::unique_ptr<run>> spare_runs_;
  std::size_t scratch_in_use_ = 0;
  std::size_t queues_in_use_ = 0;
  bool wants_device_chunks_ = false;

  straight_progress straight_progress_;
  /// What the last straight run threw. The next poll throws it again, once there is an operation to fail.
  std::exception_ptr straight_fault_;
  std::byte token_{};
};

}  // namespace rondo::detail
