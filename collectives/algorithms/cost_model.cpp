#include "collectives/algorithms/cost_model.hpp"

#include "collectives/algorithms/critical_path.hpp"
#include "collectives/algorithms/hierarchy.hpp"
#include "collectives/algorithms/network_load.hpp"

#include <algorithm>
#include <limits>

namespace rondo::detail {
namespace {

struct link_costs {
  std::uint64_t step_ns;
  std::uint64_t message_ns;
  std::uint64_t kibibyte_ns;
};

constexpr link_costs shared_memory_costs{250, 80, 90};
constexpr link_costs loopback_costs{2'000, 6'000, 300};
// Where ranks share cores, each step waits for the scheduler, and each message takes its time from the others too.
constexpr link_costs crowding_costs{2'000, 500, 0};

constexpr std::uint64_t unsuitable = std::numeric_limits<std::uint64_t>::max();

std::uint64_t price(critical_path path, link_costs costs) {
  return (path.steps * costs.step_ns) + (path.messages * costs.message_ns) + (path.bytes / 64 * costs.kibibyte_ns / 16);
}

// On one host, two-shot beats the others that move as few bytes: it has the fewest steps in each round. In shared
// memory it also beats one-shot on two ranks, once the buffer is several chunks, since each rank reduces only half.
std::uint64_t large_buffer_surcharge(algorithm method, collective kind, std::uint64_t bytes, bool shared_memory,
                                     link_costs costs) {
  if (kind != collective::all_reduce || method == algorithm::two_shot) return 0;
  const bool reduces_all = method == algorithm::one_shot || method == algorithm::recursive_doubling;
  if (reduces_all && (!shared_memory || bytes < 256 * kibibyte)) return 0;
  return price({0, 0, bytes / 16}, costs);
}

std::uint64_t estimate_on_one_host(algorithm method, collective kind, std::uint64_t bytes, const cluster& job,
                                   link_costs costs) {
  // These only spare a network.
  if (is_layered(method) || (method == algorithm::two_shot && kind == collective::broadcast)) return unsuitable;
  critical_path path = path_of(method, kind, bytes, job.layout.size(), pacing_of(method, kind, bytes, job).chunk);
  // It packs and unpacks what it sends.
  if (method == algorithm::bruck) path.bytes *= 2;
  return price(path, costs) + large_buffer_surcharge(method, kind, bytes, job.shared_memory, costs);
}

std::uint64_t nanoseconds_for(std::uint64_t bytes, const network_path& path) {
  return std::min(bytes, std::uint64_t{1} << 48U) * 8000 / (path.bits_per_second / 1'000'000);
}

std::uint64_t estimate_between_hosts(algorithm method, collective kind, std::uint64_t bytes, const cluster& job,
                                     link_costs local) {
  using namespace std::chrono_literals;
  if (is_layered(method) && job.layout.most_on_a_host() == 1 && !job.has_sites()) return unsuitable;
  const network_load load = load_of(method, kind, bytes, job);
  const network_path& inner = job.network.within_site;
  const network_path& outer = job.outer_path();
  const auto wire_time = [&](std::uint64_t from_host, std::uint64_t from_site) {
    return std::max(nanoseconds_for(from_host, inner), job.has_sites() ? nanoseconds_for(from_site, outer) : 0);
  };

  const std::uint64_t latency = ((load.inner_hops * inner.round_trip) + (load.outer_hops * outer.round_trip)) / 2ns;
  std::uint64_t wire = std::max(wire_time(load.host_bytes, load.site_bytes), price({0, 0, load.local.bytes}, local));
  // On a short path, flows that converge on one host overrun switch buffers, and those that keep changing partners
  // lose their pace. A ring's do neither.
  const bool is_steady = method == algorithm::ring || is_layered(method) || job.layout.hosts().size() == 2;
  if (!is_steady && outer.round_trip < 1ms) wire += wire / (folds_in_rank_order(method) ? 4 : 6);

  if (folds_in_rank_order(method) && job.layout.hosts().size() - 1 > most_bulk_flows) wire += wire / 2;
  std::uint64_t time = latency + wire;
  if (load.hides_latency) {
    // Each hop waits for one chunk of the hop before, and meanwhile the wire carries the other chunks.
    const std::uint64_t chunks = load.messages * pacing_of(method, kind, bytes, job).chunk;
    const std::uint64_t exposed = std::clamp(wire_time(chunks, chunks), wire / load.outer_hops, wire);
    time = std::max(latency + exposed, wire + (latency / load.outer_hops));
  }
  // Only RDMA makes so short a trip, and it needs no system call.
  const std::uint64_t message_ns = inner.round_trip <= 10us ? 1'000 : 4'000;
  time += (load.messages * message_ns) + price({load.local.steps, load.local.messages, 0}, local);

  // In a large job, a link between every pair of ranks is the last resort, unless the call itself names every pair.
  const bool links_all = folds_in_rank_order(method) && kind != collective::all_to_all && job.layout.size() > 32;
  return time + (links_all ? unsuitable / 2 : 0);
}

}  // namespace

std::uint64_t estimate(algorithm method, collective kind, std::uint64_t bytes, const cluster& job) {
  if (job.layout.size() == 1) return 0;
  link_costs local = job.shared_memory ? shared_memory_costs : loopback_costs;
  if (job.crowded) {
    local.step_ns += crowding_costs.step_ns;
    local.message_ns += crowding_costs.message_ns;
  }
  // No choice changes beyond this size, and no sum overflows below it.
  bytes = std::min(bytes, std::uint64_t{1} << 32U);
  return job.is_one_host() ? estimate_on_one_host(method, kind, bytes, job, local)
                           : estimate_between_hosts(method, kind, bytes, job, local);
}

algorithm cheapest(collective kind, std::uint64_t bytes, bool in_rank_order, const cluster& job) {
  return *std::ranges::min_element(all_algorithms, {}, [&](algorithm method) {
    const bool fits = implements(method, kind) && (!in_rank_order || keeps_rank_order(method, kind));
    return fits ? estimate(method, kind, bytes, job) : unsuitable;
  });
}

}  // namespace rondo::detail
