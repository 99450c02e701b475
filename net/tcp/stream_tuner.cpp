#include "net/tcp/stream_tuner.hpp"

#include "runtime/settings/validate.hpp"

#include <algorithm>
#include <utility>

namespace rondo::detail {
namespace {

// A new connection speeds up for some round trips, so its rate counts only once it has stopped rising.
constexpr int periods_to_settle = 2;
constexpr int periods_to_dial = 2;
constexpr int longest_pause = 8192;

bool is_clearly_above(std::uint64_t rate, std::uint64_t other) { return rate > other + (other / 7); }

// By default the kernel limits a send buffer to 4 MiB, and that also holds its bookkeeping and what waits in queues.
bool strains_send_buffers(const sending_period& period) {
  constexpr std::uint64_t comfortable = std::uint64_t{1536} << 10U;
  return period.bytes_per_second / 1000 * period.round_trip.count() / 1000 > comfortable * period.streams;
}

}  // namespace

void stream_tuner::measure_afresh() noexcept {
  best_ = flat_periods_ = 0;
  has_filled_path_ = false;
}

void stream_tuner::pause() noexcept {
  pause_left_ = std::exchange(next_pause_, std::min(2 * next_pause_, longest_pause));
}

void stream_tuner::note_period(const sending_period& period, int peer_wants) noexcept {
  if (std::exchange(streams_, period.streams) != period.streams) return measure_afresh();
  if (pause_left_ > 0) {
    --pause_left_;
    has_paused_ = true;
    return measure_afresh();
  }
  const int on_a_card = std::max(wanted_, peer_wants);
  // With several cards there are more streams than that, and the path's rate is that of only one.
  has_filled_path_ |= period.fills_path && streams_ <= on_a_card;
  flat_periods_ = is_clearly_above(period.bytes_per_second, best_) ? std::min(flat_periods_, 0) : flat_periods_ + 1;
  best_ = std::max(best_, period.bytes_per_second);
  const bool may_double = flat_periods_ >= 0 && best_ > 0 && std::max(on_a_card, streams_) < max_streams;
  const auto double_streams = [&](std::uint64_t to_beat) {
    wanted_before_ = std::exchange(wanted_, std::min(2 * on_a_card, max_streams));
    to_beat_ = to_beat;
    flat_periods_ = -periods_to_dial;
  };
  // That needs no trial.
  if (may_double && !has_filled_path_ && strains_send_buffers(period)) return double_streams(0);
  if (flat_periods_ < periods_to_settle) return;

  if (const std::uint64_t before = std::exchange(to_beat_, 0); before != 0 && !is_clearly_above(best_, before)) {
    wanted_ = wanted_before_;
  } else if (may_double && (!has_filled_path_ || has_paused_)) {
    return double_streams(best_);
  }
  pause();
}

}  // namespace rondo::detail
