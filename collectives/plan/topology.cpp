#include "collectives/plan/topology.hpp"

#include <algorithm>
#include <map>

namespace rondo::detail {

topology::topology(std::span<const std::uint64_t> host_keys, std::span<const std::uint64_t> site_keys)
    : host_of_(host_keys.size()), site_of_(host_keys.size()) {
  std::map<std::uint64_t, std::size_t> site_numbers;
  // The number of each host's site, and its own number there.
  std::map<std::uint64_t, std::pair<std::size_t, std::size_t>> places;
  for (int rank = 0; rank < size(); ++rank) {
    const auto [place, is_new] = places.try_emplace(host_keys[rank]);
    auto& [site_number, host_number] = place->second;
    if (is_new) {
      site_number = site_numbers.try_emplace(site_keys.empty() ? 0 : site_keys[rank], sites_.size()).first->second;
      if (site_number == sites_.size()) sites_.emplace_back();
      host_number = sites_[site_number].size();
      sites_[site_number].emplace_back();
    }
    sites_[site_number][host_number].push_back(rank);
    site_of_[rank] = site_number;
  }
  for (const site& each : sites_) hosts_.insert(hosts_.end(), each.begin(), each.end());
  for (std::size_t number = 0; number < hosts_.size(); ++number) {
    for (const int rank : hosts_[number]) host_of_[rank] = number;
  }
}

int topology::fewest_on_a_host() const noexcept {
  return static_cast<int>(std::ranges::min_element(hosts_, {}, &std::vector<int>::size)->size());
}

int topology::most_on_a_host() const noexcept {
  return static_cast<int>(std::ranges::max_element(hosts_, {}, &std::vector<int>::size)->size());
}

int topology::most_at_a_site() const noexcept { return ranks_at(*std::ranges::max_element(sites_, {}, ranks_at)); }

std::vector<int> topology::ring_from(int first) const {
  std::vector<site> order = sites_;
  std::ranges::rotate(order, order.begin() + static_cast<std::ptrdiff_t>(site_of_[first]));
  std::ranges::rotate(order[0], std::ranges::find(order[0], host_of(first)));
  std::ranges::rotate(order[0][0], std::ranges::find(order[0][0], first));
  std::vector<int> ring;
  for (const site& hosts : order) {
    for (const host& ranks : hosts) ring.insert(ring.end(), ranks.begin(), ranks.end());
  }
  return ring;
}

int ranks_at(const topology::site& hosts) noexcept {
  std::size_t ranks = 0;
  for (const topology::host& each : hosts) ranks += each.size();
  return static_cast<int>(ranks);
}

}  // namespace rondo::detail
