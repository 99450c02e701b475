#pragma once

#include "collectives/recovery/agreement_message.hpp"

#include <limits>
#include <map>
#include <set>

namespace rondo::detail {

/// The ranks of an agreement that may be alive, but have been silent for too long to be waited for.
///
/// It may have been the rank that says so which was cut off. So any rank for which the host does answer vouches for it,
/// and that takes the write-off back. Each function that changes something returns true.
class write_offs {
 public:
  bool contains(int rank) const { return ranks_.contains(rank); }
  const std::set<int>& ranks() const noexcept { return ranks_; }

  bool write_off(int rank) { return !contains(rank) && learn({rank, counts_[rank] + 1}); }
  /// For a rank that is blamed as dead, in whose place a proxy may answer.
  bool write_off_for_good(int rank) { return learn({rank, std::numeric_limits<std::uint32_t>::max()}); }
  bool vouch_for(int rank) { return contains(rank) && learn({rank, counts_[rank] + 1}); }

  bool learn(silence_count said) {
    if (said.count <= counts_[said.rank]) return false;
    counts_[said.rank] = said.count;
    if (said.count % 2 == 1) {
      ranks_.insert(said.rank);
    } else {
      ranks_.erase(said.rank);
    }
    return true;
  }

  std::vector<silence_count> counts() const {
    std::vector<silence_count> all;
    all.reserve(counts_.size());
    for (const auto& [rank, count] : counts_) all.push_back({rank, count});
    return all;
  }

 private:
  std::map<int, std::uint32_t> counts_;
  std::set<int> ranks_;
};

}  // namespace rondo::detail
