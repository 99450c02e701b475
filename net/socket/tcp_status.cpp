#include "net/socket/tcp_status.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>

namespace rondo::detail {

tcp_status tcp_status::of(int connection) noexcept {
  tcp_info counts{};
  socklen_t size = sizeof counts;
  if (::getsockopt(connection, IPPROTO_TCP, TCP_INFO, &counts, &size) != 0) return {};
  // Only the C library's header names the states, and it conflicts with the kernel's.
  constexpr int closed = 7;
  constexpr int close_wait = 8;
  using std::chrono::microseconds;
  const bool has_sample = counts.tcpi_min_rtt != UINT32_MAX;
  const std::uint64_t window = std::uint64_t{counts.tcpi_snd_cwnd} * counts.tcpi_snd_mss;
  const std::uint64_t rate =
      std::min<std::uint64_t>(counts.tcpi_pacing_rate, window * 1'000'000 / std::max(counts.tcpi_rtt, 1U));
  return {microseconds(has_sample ? counts.tcpi_min_rtt : 0),
          counts.tcpi_bytes_acked,
          microseconds(counts.tcpi_busy_time),
          rate,
          counts.tcpi_notsent_bytes,
          counts.tcpi_segs_in,
          counts.tcpi_unacked,
          counts.tcpi_probes,
          counts.tcpi_state == close_wait,
          counts.tcpi_state == closed};
}

}  // namespace rondo::detail
