#pragma once

#include <cstdint>
#include <functional>
#include <set>

namespace rondo::detail {

/// The ranks that `rank` dials in an agreement. All ranks count forwards from themselves, so none is dialled by many
/// more than it dials: O(log N).
///
/// - Those a power of two away bring any news to all in O(log N) hops.
/// - The next few that are not `is_absent` close the ring around deaths, and so find the proof of each.
/// - One more changes with `round`, so that a rank all of whose other contacts are silent still meets somebody.
inline std::set<int> contacts_of(int rank, int size, int round, const std::function<bool(int)>& is_absent) {
  constexpr int neighbours = 8;
  // A prime above any job's size, so that its multiples reach every rank.
  constexpr std::int64_t stride = 7919;
  std::set<int> found;
  for (int distance = 1, present = 0; distance < size && present < neighbours; ++distance) {
    const int next = (rank + distance) % size;
    if (!is_absent(next)) ++present;
    if (!is_absent(next) || distance <= neighbours) found.insert(next);
  }
  for (int distance = 2 * neighbours; distance < size; distance *= 2) found.insert((rank + distance) % size);
  found.insert(static_cast<int>((rank + (round * stride)) % size));
  found.erase(rank);
  return found;
}

}  // namespace rondo::detail
