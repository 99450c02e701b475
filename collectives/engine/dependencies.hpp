#pragma once

#include "collectives/engine/operation.hpp"
#include "collectives/engine/window.hpp"

namespace rondo::detail {

/// Which of the running collectives the next one must wait for.
class dependencies {
 public:
  void note_begun(const operation& op) noexcept {
    buffers_[op.number % window_size] = {op.reads, op.writes};
    if (op.runs_alone()) after_lone_run_ = op.number + 1;
    if (op.call.form != call_form::barrier) after_non_barrier_ = op.number + 1;
  }

  /// `next` may begin once all collectives with numbers below the result have finished.
  std::uint64_t must_wait_until(const operation& next, const window& running) const noexcept {
    if (next.runs_alone()) return running.end;
    // A barrier waits for all else, so that a rank that leaves it knows that every rank has finished its earlier calls.
    if (next.call.form == call_form::barrier) return std::max(after_lone_run_, after_non_barrier_);

    std::uint64_t first = running.end;
    for (const std::uint64_t least = std::max(running.oldest, after_lone_run_); first > least; --first) {
      const auto& [reads, writes] = buffers_[(first - 1) % window_size];
      if (next.writes.overlaps(writes) || next.writes.overlaps(reads) || next.reads.overlaps(writes)) break;
    }
    return first;
  }

 private:
  struct buffers {
    address_range reads, writes;
  };

  /// Copies, since going through the operations themselves would miss the cache for each.
  std::array<buffers, window_size> buffers_;
  std::uint64_t after_lone_run_ = 0;
  std::uint64_t after_non_barrier_ = 0;
};

}  // namespace rondo::detail
