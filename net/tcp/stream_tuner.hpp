#pragma once

#include <chrono>
#include <cstdint>

namespace rondo::detail {

/// How a link fared during some round trips in which it had something to send.
struct sending_period {
  /// At its end.
  int streams = 1;
  std::chrono::microseconds round_trip{};
  std::uint64_t bytes_per_second = 0;
  /// This rank's links together sent nearly as fast as the path was measured to be.
  bool fills_path = false;
};

/// Finds how many connections fill a path: it doubles them for as long as that raises the rate, and takes back the
/// first doubling that does not. It tries again now and then, ever more rarely.
///
/// Needless connections do harm, since each sends smaller packets. So on a path that seems full, the first trial
/// waits for as long as a second one would.
class stream_tuner {
 public:
  /// For each card.
  int wanted() const noexcept { return wanted_; }

  /// The link has as many streams for each card as either end wants.
  void note_period(const sending_period& period, int peer_wants = 0) noexcept;

 private:
  void measure_afresh() noexcept;
  void pause() noexcept;

  int wanted_ = 1;
  int streams_ = 1;
  /// With these streams: the highest rate, for how long it has hardly risen, and whether the path has been full.
  std::uint64_t best_ = 0;
  int flat_periods_ = 0;
  bool has_filled_path_ = false;
  bool has_paused_ = false;
  /// During a trial: the rate before it, which is else 0, and the wish before it.
  std::uint64_t to_beat_ = 0;
  int wanted_before_ = 1;
  int pause_left_ = 0;
  int next_pause_ = 256;
};

}  // namespace rondo::detail
