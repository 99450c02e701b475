#include "net/shm/adaptive_copy.hpp"

#include "runtime/os/clock.hpp"
#include "runtime/os/copy.hpp"

#include <algorithm>
#include <utility>

namespace rondo::detail {
namespace {

// Shorter copies wait on latency, which memory has more of than any cache.
constexpr std::size_t smallest_streamed = 4096;

struct method {
  void (*copy)(std::byte* target, const std::byte* source, std::size_t size) noexcept;
  /// What its time counts for, against the others'.
  std::uint64_t weight;
};
// Streaming must win clearly, since it also sends the reader to memory.
constexpr std::array<method, 3> methods{{{copy_by_vectors, 2}, {copy_by_libc, 2}, {copy_past_caches, 3}}};

}  // namespace

void adaptive_copy::operator()(std::byte* target, std::span<const std::byte> source) noexcept {
  if (source.size() < smallest_streamed) {
    copy_bytes(target, source.data(), source.size());
    return;
  }
  const auto best = static_cast<std::size_t>(std::ranges::min_element(cost_) - cost_.begin());
  if (std::exchange(best_, best) != best) until_trial_ = trial_interval_ = shortest_interval;
  std::size_t chosen = best;
  // The losers are tried in turn. That costs up to five copies' time, so the longer they have lost, the more seldom.
  if (--until_trial_ == 0) {
    until_trial_ = trial_interval_ = std::min(2 * trial_interval_, longest_interval);
    chosen = (best + 1 + (trials_++ % 2)) % methods.size();
  }
  const time_point start = clock::now();
  methods.at(chosen).copy(target, source.data(), source.size());
  const auto taken = methods.at(chosen).weight *
                     static_cast<std::uint64_t>(std::chrono::nanoseconds(clock::now() - start).count() << 16U) /
                     source.size();
  // Interrupts and page faults only ever add time, so good news counts at once and bad news little by little.
  std::uint64_t& cost = cost_.at(chosen);
  cost = cost == 0 ? taken : std::min(taken, cost + (cost / 8) + 1);
}

}  // namespace rondo::detail
