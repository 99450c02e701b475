#include "collectives/control/ledger.hpp"

#include "collectives/engine/operation.hpp"

#include <fmt/core.h>

namespace rondo::detail {
namespace {

void require_same(const claim& ours, const claim& theirs) {
  if (ours.call == theirs.call) return;
  throw disagreement{static_cast<int>(ours.rank), describe(ours.call), static_cast<int>(theirs.rank),
                     describe(theirs.call), theirs.number};
}

}  // namespace

void ledger::record(const signature& call, std::size_t unfinished) {
  if (unfinished + memory >= recent_.size()) grow();
  const bool is_claimed = expects_calls();
  append(call);
  if (!is_claimed) return;
  if (const auto found = claims_.find(calls_ - 1); found != claims_.end()) compare(found->second);
}

void ledger::grow() {
  first_known_ = first_known();
  std::vector<signature> larger(2 * recent_.size());
  for (std::uint64_t number = first_known_; number < calls_; ++number)
    larger[number % larger.size()] = recent_[index_of(number)];
  recent_ = std::move(larger);
}

std::uint64_t ledger::first_known() const noexcept {
  return std::max(first_known_, calls_ - std::min<std::uint64_t>(calls_, recent_.size()));
}

bool ledger::consider(const claim& theirs) {
  compare(theirs);
  // Forgetting the oldest must not make it news again, or it would circle for ever.
  if (claims_.size() == memory && theirs.number < claims_.begin()->first) return false;
  const auto [known, is_new] = claims_.try_emplace(theirs.number, theirs);
  require_same(known->second, theirs);
  claimed_until_ = std::max(claimed_until_, theirs.number + 1);
  if (claims_.size() > memory) claims_.erase(claims_.begin());
  return is_new;
}

void ledger::compare(const claim& theirs) const {
  if (theirs.number >= calls_ || theirs.number < first_known()) return;
  require_same({theirs.number, recent_[index_of(theirs.number)], rank_}, theirs);
}

bool ledger::agrees_with(int rank, const goodbye& theirs) const {
  for (const claim& each : theirs.recent) compare({each.number, each.call, rank});
  if (calls_ == theirs.calls && digest_ != theirs.digest) {
    const auto history = [&](std::uint64_t sum) {
      return fmt::format("{} collectives with digest {:016x}", calls_, sum);
    };
    throw disagreement{rank_, history(digest_), rank, history(theirs.digest)};
  }
  return calls_ == theirs.calls;
}

goodbye ledger::summary() const {
  goodbye result{calls_, digest_};
  for (std::uint64_t number = calls_ - std::min<std::uint64_t>(calls_, memory); number < calls_; ++number) {
    result.recent.push_back({number, recent_[index_of(number)], rank_});
  }
  return result;
}

}  // namespace rondo::detail
