#pragma once

#include "runtime/verbs/device.hpp"

#include <atomic>
#include <list>
#include <mutex>
#include <optional>
#include <unordered_map>

namespace rondo::detail::verbs {

/// Where many queue pairs on one adapter complete, with one channel. Whoever polls it sorts all completions into their
/// owners' inboxes. No call blocks. Any thread may use it, but only one may `arm` it and sleep.
class completion_queue {
  struct segment;

 public:
  /// One queue pair's share of the queue. Destroy the queue pair first.
  class inbox {
   public:
    inbox(std::shared_ptr<completion_queue> shared, std::uint32_t capacity);
    inbox(const inbox&) = delete;
    inbox& operator=(const inbox&) = delete;
    ~inbox();

    /// All that have come since the last call. They are valid until the next.
    std::span<const ibv_wc> take();

    /// The `wr_id` that brings a completion here, with `id` in its low half. The queue pair's number would not do,
    /// since a later one may get it while stale completions are still in the queue.
    std::uint64_t address(std::uint32_t id) const noexcept { return (std::uint64_t{serial_} << 32U) | id; }
    ibv_cq* queue() const noexcept;
    completion_queue& shared() const noexcept { return *shared_; }

   private:
    friend completion_queue;

    std::shared_ptr<completion_queue> shared_;
    std::uint32_t capacity_;
    std::uint32_t serial_ = 0;
    segment* home_ = nullptr;
    /// The period in which it last got something, or 0 if it is empty.
    std::uint64_t filled_in_ = 0;
    std::vector<ibv_wc> waiting_;
    std::vector<ibv_wc> taken_;
  };

  explicit completion_queue(std::shared_ptr<device> adapter);

  /// Has the next completion make `channel` readable. Call it again once that has happened.
  void arm();
  /// Polls, and says whether any inbox has got something since the last call, and still has it.
  bool take_news();

  /// For an error that the adapter has reported by itself.
  void fail(failure cause);
  /// Set by `fail`, or once the adapter has refused to poll or to arm. Then nothing more completes.
  std::optional<failure> fault() const { return has_fault_ ? std::optional(fault_) : std::nullopt; }
  int channel() const noexcept { return channel_descriptor_.get(); }
  const std::shared_ptr<device>& adapter() const noexcept { return adapter_; }

 private:
  /// Not every adapter can resize a queue, so a full one is joined by a larger one.
  struct segment {
    handle<ibv_cq> queue;
    std::uint32_t free_entries;
  };

  segment& segment_with_room(std::uint32_t entries);
  void poll();
  void record_fault(failure cause);

  std::shared_ptr<device> adapter_;
  handle<ibv_comp_channel> channel_;
  library_descriptor channel_descriptor_;

  std::mutex mutex_;
  std::list<segment> segments_;
  std::unordered_map<std::uint32_t, inbox*> inboxes_;
  std::uint32_t last_serial_ = 0;
  /// Each `take_news` begins a period.
  std::uint64_t period_ = 1;
  int newly_filled_inboxes_ = 0;
  bool is_fault_new_ = false;
  /// Written once, before `has_fault_`.
  failure fault_;
  std::atomic<bool> has_fault_ = false;
};

}  // namespace rondo::detail::verbs
