#pragma once

#include "net/tcp/stream_set.hpp"
#include "net/tcp/stream_tuner.hpp"
#include "runtime/os/clock.hpp"

namespace rondo::detail {

/// Whether a message would take too long at `rate`, on a link whose fastest stream has the rate `fastest`. Messages are
/// taken in order, so one that crawls holds up all that follow.
bool is_too_slow(std::uint64_t rate, std::uint64_t fastest, std::size_t message_size,
                 std::chrono::microseconds round_trip) noexcept;

/// Follows what the kernel knows of a link's streams, and keeps messages off those that are too slow for now.
///
/// A connection speeds up only while it sends, so a slow one is given padding instead: enough to get a new one going,
/// and after that at most a 64th of what the link carries.
class stream_monitor {
 public:
  const shared_path& path() const noexcept { return *path_; }
  void set_path(std::shared_ptr<shared_path> path) noexcept { path_ = std::move(path); }

  void note_message(std::size_t size) noexcept { padding_left_ = std::min(padding_left_ + (size / 64), most_padding); }
  void note_new_stream() noexcept { padding_left_ += padding_to_start; }

  /// For a link that is about to send a message of this size.
  void review(stream_set& streams, std::size_t message_size, time_point now) noexcept;
  /// If the link has been sending for long enough to tell how that went, this says so, and begins another period.
  std::optional<sending_period> end_period(stream_set& streams, time_point now) noexcept;

 private:
  void pad(stream& slow) noexcept;
  void watch_path_afresh(time_point now) noexcept;

  static constexpr std::size_t padding_to_start = 8 * max_message_size;
  static constexpr std::size_t most_padding = 8 * padding_to_start;

  std::size_t padding_left_ = 0;
  std::shared_ptr<shared_path> path_ = std::make_shared<shared_path>();
  time_point last_review_;
  /// Since the period began, or since this link last paused.
  time_point path_watched_since_;
  std::uint64_t path_bytes_before_ = 0;
};

}  // namespace rondo::detail
