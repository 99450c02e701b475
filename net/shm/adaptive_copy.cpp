#include "net/shm/adaptive_copy.hpp"

#include "runtime/os/clock.hpp"
#include "runtime/os/copy.hpp"

#include <algorithm>
#include <utility>

namespace rondo::detail {
namespace {

// Shorter copies wait on latency, which memory has more of than any cache.
constexpr std::size_t smallest_streamed = 4096;

}  // namespace

void adaptive_copy::operator()(std::byte* target, std::span<const std::byte> source) noexcept {
  if (source.size() < smallest_streamed) {
    copy_bytes(target, source.data(), source.size());
    return;
  }
  // Streaming must win clearly, since it also sends the reader to memory.
  const bool streaming_wins = 3 * cost_[1] < 2 * cost_[0];
  if (std::exchange(streaming_won_, streaming_wins) != streaming_wins)
    until_trial_ = trial_interval_ = shortest_interval;
  // Trying the loser costs up to five copies' time, so the longer it has lost, the more seldom it is tried.
  const bool is_trial = --until_trial_ == 0;
  if (is_trial) until_trial_ = trial_interval_ = std::min(2 * trial_interval_, longest_interval);
  const bool streams = streaming_wins != is_trial;
  const time_point start = clock::now();
  if (streams) {
    copy_past_caches(target, source.data(), source.size());
  } else {
    copy_bytes(target, source.data(), source.size());
  }
  const auto taken =
      static_cast<std::uint64_t>(std::chrono::nanoseconds(clock::now() - start).count() << 16U) / source.size();
  // Interrupts and page faults only ever add time, so good news counts at once and bad news little by little.
  std::uint64_t& cost = cost_.at(streams ? 1 : 0);
  cost = cost == 0 ? taken : std::min(taken, cost + (cost / 8) + 1);
}

}  // namespace rondo::detail
