#include "collectives/algorithms/hierarchy.hpp"

#include <algorithm>

namespace rondo::detail {
namespace {

constexpr int widest_fan_out = 8;

// Going straight to every member saves hops, which matters on a long path. But the member that has the data then
// sends it several times, so that is fair only if all have equally much.
int fan_out_for(const hierarchy::level& shape, collective kind, bool are_equal, const pacing& pace) {
  const bool is_fair = kind == collective::all_reduce || (!has_root(kind) && are_equal);
  const bool is_long = shape.in_flight > 8 * pace.chunk;
  return is_fair && is_long && shape.members <= most_bulk_flows + 1 ? widest_fan_out : 1;
}

}  // namespace

int hierarchy::level::depth_of(int position) const noexcept {
  if (fan_out == 1) return position;
  int depth = 0;
  for (; position > 0; position = (position - 1) / fan_out) ++depth;
  return depth;
}

hierarchy::hierarchy(collective kind, std::uint64_t total, const topology& layout, const pacing& pace)
    : sites(layout.sites()), is_small(total <= pace.chunk) {
  if (sites.size() == 1) {
    sites.clear();
    for (const topology::host& each : layout.hosts()) sites.push_back({each});
  }
  between_sites = {static_cast<int>(sites.size()), widest_fan_out, pace.in_flight};
  within_site = {static_cast<int>(std::ranges::max_element(sites, {}, &topology::site::size)->size()), widest_fan_out,
                 pace.in_flight_within_site};
  // A quarter of what is in flight takes as long to send as a hop does.
  const bool is_cheap_to_swap = total * (sites.size() - 1) <= std::max(pace.in_flight / 4, pace.chunk);
  swaps_sums = kind == collective::all_reduce &&
               (sites.size() <= 2 || (between_sites.members <= widest_fan_out && is_cheap_to_swap));
  if (is_small) return;

  const auto [smallest, largest] = std::ranges::minmax_element(sites, {}, ranks_at);
  between_sites.fan_out =
      swaps_sums ? widest_fan_out : fan_out_for(between_sites, kind, ranks_at(*smallest) == ranks_at(*largest), pace);
  within_site.fan_out = fan_out_for(within_site, kind, layout.fewest_on_a_host() == layout.most_on_a_host(), pace);
}

}  // namespace rondo::detail
