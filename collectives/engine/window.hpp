#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace rondo::detail {

/// The most collectives that run at once.
inline constexpr std::uint64_t window_size = 256;

/// Numbers of running collectives. Since those lie less than `window_size` apart, a bit stands for each.
class run_set {
 public:
  bool empty() const noexcept { return count_ == 0; }
  bool contains(std::uint64_t number) const noexcept { return (bits_[word_of(number)] & bit_of(number)) != 0; }

  /// These two return whether the set has changed.
  bool insert(std::uint64_t number) noexcept { return !contains(number) && flip(number, 1); }
  bool erase(std::uint64_t number) noexcept { return contains(number) && flip(number, -1); }

  /// The first member that is `from` or follows it in the window. The set must not be empty. If all are older than
  /// `from`, the result lies beyond the window.
  std::uint64_t first_from(std::uint64_t from) const noexcept {
    for (;; from += 64 - (from % 64)) {
      if (const std::uint64_t rest = bits_[word_of(from)] >> (from % 64)) return from + std::countr_zero(rest);
    }
  }

 private:
  static std::size_t word_of(std::uint64_t number) noexcept { return number % window_size / 64; }
  static std::uint64_t bit_of(std::uint64_t number) noexcept { return std::uint64_t{1} << (number % 64); }
  bool flip(std::uint64_t number, int change) noexcept {
    bits_[word_of(number)] ^= bit_of(number);
    count_ += change;
    return true;
  }

  std::array<std::uint64_t, window_size / 64> bits_{};
  int count_ = 0;
};

/// The collectives that are running: those numbered from `oldest` up to `end`.
struct window {
  std::uint64_t oldest = 0;
  std::uint64_t end = 0;
  /// Those that may be able to take a step. The others wait for a link, whose multiplexer wakes them.
  run_set ready;
  /// Something has happened in this poll, so that the next may find more to do.
  bool has_changed = false;

  std::uint64_t size() const noexcept { return end - oldest; }
};

}  // namespace rondo::detail
