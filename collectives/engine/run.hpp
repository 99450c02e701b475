#pragma once

#include "collectives/engine/multiplexer.hpp"
#include "collectives/engine/statistics.hpp"
#include "collectives/engine/straight_run.hpp"

namespace rondo::detail {

/// A poll returns after about this much, so that its caller can look at the clock.
inline constexpr std::ptrdiff_t bytes_in_a_poll = 64 << 10;

/// One collective on its way through its plan. The engine uses it again for later ones.
class run {
 public:
  /// What the runs of one engine share.
  struct shared_state : multiplexer::shared_state {
    int rank;
    statistics& counts;
    host_reducer arithmetic;
    std::vector<fold_operand> operands;
    /// The work that the present poll may still do, in bytes.
    std::ptrdiff_t budget = 0;
    /// For the ordered collectives.
    multiplexer_table ordered{*this};
  };

  explicit run(shared_state& shared) : shared_(shared) {}

  static std::size_t scratch_needed(const operation& op) noexcept;

  /// False if the device is not ready for `op` yet.
  bool begin(operation& op, straight_progress reached, run_links& links);
  /// Takes a step in each queue that can. False if none could.
  bool advance();
  bool is_finished() const noexcept { return stage_ == stage::finished; }
  /// Whether it must be advanced unasked once it is the oldest: no link wakes it for the device, or for a mismatch.
  bool needs_polling() const noexcept { return on_device() || has_seen_mismatch_; }
  /// Once it has finished: true if it has shown that every rank had device memory, and false if it had chunks for that
  /// but some rank did not. All ranks get the same answer.
  std::optional<bool> calls_for_device_chunks() const noexcept;
  /// Gives back the scratch memory.
  void end() noexcept { scratch_ = {}; }

  /// A peer that it last found no message from, or else no room at; or -1.
  int awaited_peer() const noexcept { return awaited_sender_ >= 0 ? awaited_sender_ : awaited_receiver_; }

 private:
  enum class stage : std::uint8_t { preparing, running, unpacking, finished };

  std::optional<std::byte*> device_scratch(operation& op, std::size_t bytes);
  void catch_up(straight_progress reached);
  void move_parts(bool packs);
  bool step_queues();
  bool step_queue(std::size_t queue);
  bool skip(std::size_t queue, std::uint32_t number);
  bool send(std::size_t queue, std::uint32_t number);
  bool receive(std::size_t queue, std::uint32_t number);
  bool compute(std::size_t queue, std::uint32_t number);
  void start_job(const fold& job);
  bool retire_jobs();
  bool has_arrived(int peer, const step& action, std::size_t bytes);
  void charge(std::size_t bytes) noexcept;

  bool on_device() const noexcept { return device_ != nullptr; }
  bool has_sent_all(std::size_t queue) const noexcept { return cursor_.at(queue).round == work_->plan.rounds; }
  signature signature_for(const step& action) const noexcept;
  std::size_t bytes_in(const step& action, std::uint64_t round) const noexcept;
  std::byte* address(const step& action, location where, std::uint64_t round) const noexcept;

  shared_state& shared_;
  run_links* links_ = nullptr;
  const operation* op_ = nullptr;
  const schedule* work_ = nullptr;
  /// Null on the host.
  reducer* device_ = nullptr;
  stage stage_ = stage::finished;
  bool has_seen_mismatch_ = false;
  bool heard_only_devices_ = false;
  pooled_bytes scratch_;
  std::array<std::byte*, 3> buffers_{};
  schedule_cursor cursor_;
  std::size_t next_queue_ = 0;
  int awaited_sender_ = -1;
  int awaited_receiver_ = -1;
  /// The steps whose jobs the device has not finished, oldest first.
  std::vector<std::uint32_t> computing_;
};

}  // namespace rondo::detail
