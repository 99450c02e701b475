#include "collectives/algorithms/network_load.hpp"

#include "collectives/algorithms/chunk_sizes.hpp"
#include "collectives/algorithms/hierarchy.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace rondo::detail {
namespace {

// A ring of `members` passes through each host and each site once.
network_load ring_load(collective kind, critical_path path, std::uint64_t members, const cluster& job) {
  const std::uint64_t sites = job.layout.sites().size();
  std::uint64_t outer_hops = path.steps;
  if (job.has_sites()) outer_hops = has_root(kind) ? sites - 1 : divide_up(path.steps * sites, members);
  return {outer_hops, path.steps - outer_hops, path.messages, path.bytes, path.bytes, !has_root(kind)};
}

// A scan's chain follows the ranks' numbers, so it may leave a host or a site many times.
network_load scan_chain_load(critical_path path, std::uint64_t bytes, const cluster& job) {
  const topology& layout = job.layout;
  std::vector<std::uint64_t> host_exits(layout.size());
  std::vector<std::uint64_t> site_exits(layout.sites().size());
  for (int rank = 0; rank + 1 < layout.size(); ++rank) {
    const std::size_t site = layout.site_number_of(rank);
    if (!layout.share_a_host(rank, rank + 1)) ++host_exits[layout.host_of(rank).front()];
    if (site != layout.site_number_of(rank + 1)) ++site_exits[site];
  }
  const std::uint64_t hops = std::reduce(host_exits.begin(), host_exits.end());
  const std::uint64_t outer_hops = job.has_sites() ? std::reduce(site_exits.begin(), site_exits.end()) : hops;
  const std::uint64_t filling = path.bytes - bytes;
  return {.outer_hops = outer_hops,
          .inner_hops = hops - outer_hops,
          .messages = hops,
          .host_bytes = filling + (std::ranges::max(host_exits) * bytes),
          .site_bytes = filling + (std::ranges::max(site_exits) * bytes),
          .local = {path.steps - hops, path.steps - hops, 0}};
}

network_load two_level_load(std::uint64_t bytes, const cluster& job) {
  const std::uint64_t hosts = job.layout.hosts().size();
  const std::uint64_t mates = job.layout.most_on_a_host() - 1;
  network_load load =
      ring_load(collective::all_reduce, path_of(algorithm::ring, collective::all_reduce, bytes, hosts, 0), hosts, job);
  load.local = {2, 2 * mates, 2 * mates * (bytes / job.layout.fewest_on_a_host())};
  return load;
}

network_load hierarchical_load(collective kind, std::uint64_t bytes, const cluster& job) {
  const bool has_blocks = kind == collective::all_gather || kind == collective::reduce_scatter;
  const std::uint64_t ranks = job.layout.size();
  const std::uint64_t total = has_blocks ? bytes * ranks : bytes;
  const hierarchy shape(kind, total, job.layout, pacing_of(algorithm::hierarchical, kind, bytes, job));
  const std::uint64_t sites = shape.sites.size();
  const std::uint64_t hosts = shape.within_site.members;
  const std::uint64_t on_host = job.layout.most_on_a_host();
  const std::uint64_t passes = kind == collective::all_reduce ? 2 : 1;

  network_load load{.outer_hops = shape.swaps_sums ? 1 : passes * shape.between_sites.hops(),
                    .inner_hops = 2UL * shape.within_site.hops(),
                    .site_bytes = total,
                    .hides_latency = !has_root(kind) && !shape.is_small};
  if (has_blocks) {
    load.site_bytes = total - (bytes * ranks_at(*std::ranges::min_element(shape.sites, {}, ranks_at)));
    load.host_bytes = total - (bytes * job.layout.fewest_on_a_host());
  } else {
    if (passes == 2) load.site_bytes = shape.swaps_sums ? (sites - 1) * total : 2 * (total - (total / sites));
    // The busiest host is either that of the smallest site, or one that has much to pass on at home.
    const std::uint64_t fewest = std::ranges::min_element(shape.sites, {}, &topology::site::size)->size();
    const auto sent_among = [&](std::uint64_t peers) {
      return (load.site_bytes / peers) + (passes * (total - (total / peers)));
    };
    load.host_bytes = std::max(sent_among(fewest), sent_among(hosts));
  }
  if (shape.is_small) {
    load.site_bytes *= shape.swaps_sums ? 1 : std::min<std::uint64_t>(sites - 1, shape.between_sites.fan_out);
    load.host_bytes *= std::clamp<std::uint64_t>(std::max(sites, hosts) - 1, 1, shape.within_site.fan_out);
  }

  const std::uint64_t shares = shape.is_small ? 1 : hosts * (passes == 2 && !shape.swaps_sums ? sites : 1);
  const std::uint64_t segments_for_a_rank = has_blocks ? ranks / on_host : shares;
  load.messages = std::max(passes * segments_for_a_rank, load.outer_hops + load.inner_hops);
  if (on_host > 1) load.local = {2, passes * segments_for_a_rank * (on_host - 1), passes * (total - (total / on_host))};
  return load;
}

// If the sites are equal powers of two, the first steps of a hypercube stay within them.
bool sites_fit_a_hypercube(const topology& layout) {
  const std::size_t ranks = layout.size();
  return std::has_single_bit(ranks) && layout.most_at_a_site() * layout.sites().size() == ranks;
}

}  // namespace

network_load load_of(algorithm method, collective kind, std::uint64_t bytes, const cluster& job) {
  if (method == algorithm::two_level) return two_level_load(bytes, job);
  if (method == algorithm::hierarchical) return hierarchical_load(kind, bytes, job);
  const std::uint64_t ranks = job.layout.size();
  const critical_path path = path_of(method, kind, bytes, ranks, pacing_of(method, kind, bytes, job).chunk);
  if (method == algorithm::ring)
    return is_scan(kind) ? scan_chain_load(path, bytes, job) : ring_load(kind, path, ranks, job);

  network_load load{path.steps, 0, path.messages, path.bytes, path.bytes};
  if (method == algorithm::tree || (method == algorithm::one_shot && has_root(kind))) return load;
  load.hides_latency = kind != collective::broadcast;
  const std::uint64_t on_host = job.layout.most_on_a_host();
  const std::uint64_t at_site = job.layout.most_at_a_site();
  if (folds_in_rank_order(method)) {
    // Each rank sends equal parts to all the others.
    load.host_bytes = path.bytes / (ranks - 1) * on_host * (ranks - on_host);
    load.site_bytes = path.bytes / (ranks - 1) * at_site * (ranks - at_site);
    return load;
  }
  load.host_bytes *= on_host;
  load.site_bytes *= at_site;
  if (method == algorithm::recursive_doubling && !is_scan(kind) && job.has_sites() &&
      sites_fit_a_hypercube(job.layout)) {
    load.outer_hops = std::countr_zero(job.layout.sites().size());
    load.inner_hops = path.steps - load.outer_hops;
    load.site_bytes = load.outer_hops * at_site * bytes;
  }
  return load;
}

}  // namespace rondo::detail
