#include "net/bootstrap/site_finder.hpp"

#include <algorithm>

namespace rondo::detail {
namespace {

// Sites are this many times farther from each other than their own hosts are.
constexpr int gap = 4;
// Shorter round trips differ for reasons other than distance.
constexpr site_finder::distance least_between_sites{150};
constexpr site_finder::distance least_between_near_sites{1000};

}  // namespace

std::size_t site_finder::farthest() const {
  return std::ranges::max_element(nearest_, {}, &placement::away) - nearest_.begin();
}

std::optional<std::size_t> site_finder::landmark() const {
  // A site for every host says no more than one for all.
  if (landmarks_ == std::min(most_sites, nearest_.size() - 1) || nearest_.size() <= 2) return std::nullopt;
  return landmarks_ == 0 || radius() >= (has_collapsed_ ? least_between_near_sites : least_between_sites)
             ? std::optional(farthest())
             : std::nullopt;
}

bool site_finder::wants(std::size_t host) const {
  return host != farthest() && (landmarks_ == 0 || nearest_[host].away * gap > radius());
}

void site_finder::note(const std::vector<std::optional<distance>>& round_trips) {
  const distance before = radius();
  nearest_[farthest()] = {landmarks_};
  for (std::size_t host = 0; host < nearest_.size(); ++host) {
    const std::optional<distance>& measured = round_trips[host];
    if (measured && (landmarks_ == 0 || *measured < nearest_[host].away)) nearest_[host] = {landmarks_, *measured};
  }
  if (landmarks_++ == 0 || radius() * gap > before) return;
  has_collapsed_ = true;
  std::ranges::transform(nearest_, sites_.begin(), &placement::site);
}

}  // namespace rondo::detail
