#include "net/tcp/stream_monitor.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>

namespace rondo::detail {

using namespace std::chrono_literals;

bool is_too_slow(std::uint64_t rate, std::uint64_t fastest, std::size_t message_size,
                 std::chrono::microseconds round_trip) noexcept {
  const std::chrono::microseconds harmless = std::max<std::chrono::microseconds>(round_trip / 2, 10ms);
  return rate < fastest / 4 && rate < message_size * 1'000'000 / harmless.count();
}

// As much as it could send until the next review but one, or its window would stop growing.
void stream_monitor::pad(stream& slow) noexcept {
  for (std::size_t sent = 0; padding_left_ > 0 && sent <= slow.status.bytes_per_second / 50;) {
    const std::size_t taken = slow.wire.pad();
    if (taken == 0) return;
    sent += taken;
    padding_left_ -= std::min(taken, padding_left_);
  }
}

void stream_monitor::watch_path_afresh(time_point now) noexcept {
  path_watched_since_ = now;
  path_bytes_before_ = path_->bytes_sent;
}

void stream_monitor::review(stream_set& streams, std::size_t message_size, time_point now) noexcept {
  std::uint64_t fastest = 0;
  for (stream& each : streams) {
    const tcp_status before = std::exchange(each.status, tcp_status::of(each.wire.native_handle()));
    path_->bytes_sent += each.status.bytes_acknowledged - before.bytes_acknowledged;
    if (each.is_open()) fastest = std::max(fastest, each.status.bytes_per_second);
  }
  if (now - std::exchange(last_review_, now) > 30ms + (2 * streams.first().status.least_round_trip))
    watch_path_afresh(now);
  const bool is_striped = streams.count() > 1;
  for (stream& each : streams) {
    if (!each.is_open()) continue;
    each.is_slow = is_too_slow(each.status.bytes_per_second, fastest, message_size, each.status.least_round_trip);
    if (each.is_slow && each.status.bytes_unsent == 0) pad(each);
    // The kernel would take megabytes ahead, and a slow stream would still be sending them when the others are done.
    // A few milliseconds' worth bridge the time until this rank is back with more. 0 lifts the limit.
    const int most_unsent =
        is_striped ? static_cast<int>(std::clamp<std::uint64_t>(each.status.bytes_per_second / 200, 32 << 10, 4 << 20))
                   : 0;
    ::setsockopt(each.wire.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &most_unsent, sizeof most_unsent);
  }
}

// Only time in which there was something to send counts, so pauses between operations do not lower the rate.
std::optional<sending_period> stream_monitor::end_period(stream_set& streams, time_point now) noexcept {
  std::chrono::microseconds busy{};
  for (const stream& each : streams) busy = std::max(busy, each.status.busy - each.period_start.busy);
  const std::chrono::microseconds round_trip = streams.first().status.least_round_trip;
  if (busy < 100ms || busy < 4 * round_trip) return std::nullopt;
  std::uint64_t bytes = 0;
  for (stream& each : streams)
    bytes += each.status.bytes_acknowledged - std::exchange(each.period_start, each.status).bytes_acknowledged;
  const auto watched = std::chrono::ceil<std::chrono::microseconds>(now - path_watched_since_);
  const bool fills_path =
      path_->is_measured && watched >= busy / 2 &&
      (path_->bytes_sent - path_bytes_before_) * 8'000'000 / watched.count() >= path_->bits_per_second / 5 * 4;
  watch_path_afresh(now);
  return sending_period{streams.count(), round_trip, bytes * 1'000'000 / busy.count(), fills_path};
}

}  // namespace rondo::detail
