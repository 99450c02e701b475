#pragma once

#include "collectives/control/messages.hpp"

#include <map>

namespace rondo::detail {

/// This rank's record of its collectives, and its check of them against what other ranks say that they called.
/// It catches the disagreements that no data message shows: ranks that wait on different peers, or that only send.
/// Whichever call reveals one throws `disagreement`.
class ledger {
 public:
  explicit ledger(int rank) noexcept : rank_(rank) {}

  std::uint64_t calls() const noexcept { return calls_; }

  /// `unfinished` is how many earlier calls are outstanding. Those are remembered however many they are.
  void record(const signature& call, std::size_t unfinished);
  /// A cheaper `record`, for when no earlier call is outstanding and `expects_calls` is false.
  void append(const signature& call) noexcept {
    recent_[index_of(calls_++)] = call;
    const auto words = std::bit_cast<std::array<std::uint64_t, 4>>(call);
    digest_ = digest(digest(digest_, words[2]), digest(digest(digest(0, words[3]), words[0]), words[1]));
  }
  /// Whether a claim is waiting for a call that this rank has yet to make.
  bool expects_calls() const noexcept { return calls_ < claimed_until_; }

  /// Compares now, or when this rank gets that far. True if no claim for that operation was known.
  bool consider(const claim& theirs);

  /// True once this rank has called as many collectives as `rank` had at its goodbye, and all were the same.
  bool agrees_with(int rank, const goodbye& theirs) const;

  goodbye summary() const;

 private:
  static constexpr std::size_t memory = 64;

  void compare(const claim& theirs) const;
  void grow();
  std::size_t index_of(std::uint64_t number) const noexcept { return number & (recent_.size() - 1); }
  std::uint64_t first_known() const noexcept;

  int rank_;
  std::uint64_t calls_ = 0;
  std::uint64_t digest_ = 0;
  /// The latest calls, from `first_known_` on, by the low bits of their numbers.
  std::vector<signature> recent_ = std::vector<signature>(2 * memory);
  std::uint64_t first_known_ = 0;
  std::uint64_t claimed_until_ = 0;
  std::map<std::uint64_t, claim> claims_;
};

}  // namespace rondo::detail
