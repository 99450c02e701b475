#include "collectives/algorithms/cost_model.hpp"

#include "net/link/link.hpp"

#include <algorithm>
#include <bit>
#include <limits>

namespace rondo::detail {
namespace {

constexpr std::uint64_t kibibyte = 1024;

struct link_costs {
  std::uint64_t step_ns;
  std::uint64_t message_ns;
  std::uint64_t kibibyte_ns;
};

constexpr link_costs shared_memory_costs{250, 80, 90};
constexpr link_costs loopback_costs{2'000, 6'000, 300};
// About 10 Gbit/s. Only the ratios matter, and on faster networks latency falls too.
constexpr link_costs network_costs{25'000, 4'000, 800};
// Where ranks share cores, each step waits for the scheduler, and each message takes its time from the others too.
constexpr link_costs crowding_costs{2'000, 500, 0};

// The path that takes longest: its steps in sequence, and what its busiest rank sends.
struct critical_path {
  std::uint64_t steps;
  std::uint64_t messages;
  std::uint64_t bytes;
};

std::uint64_t price(critical_path path, link_costs costs, std::uint64_t sharers = 1) {
  return (path.steps * costs.step_ns) + (path.messages * costs.message_ns) +
         (path.bytes * sharers / 64 * costs.kibibyte_ns / 16);
}

critical_path path_of(algorithm method, collective kind, std::uint64_t bytes, std::uint64_t ranks,
                      std::uint64_t chunk) {
  const std::uint64_t others = ranks - 1;
  const std::uint64_t levels = std::bit_width(ranks) - 1;
  const std::uint64_t extra = std::has_single_bit(ranks) ? 0 : 1;
  const std::uint64_t scattered = 2 * (bytes - (bytes / ranks));
  // Until a pipeline is full, each stage waits for a whole chunk.
  const std::uint64_t first_chunk = std::min(bytes, chunk);
  const bool everywhere = kind == collective::all_reduce;
  switch (method) {
    case algorithm::ring:
      if (everywhere) return {2 * others, 2 * others, scattered};
      if (has_root(kind)) return {others, others, bytes + ((others - 1) * first_chunk)};
      return {others, others, others * bytes};
    case algorithm::recursive_doubling:
      return {levels + (2 * extra), levels + (2 * extra), (levels + (2 * extra)) * bytes};
    case algorithm::halving_doubling:
      return {2 * (levels + extra), 2 * (levels + extra), scattered + (2 * extra * bytes)};
    case algorithm::tree:
      if (everywhere) return {2 * levels, 3 * levels, (3 * bytes) + (3 * (levels - 1) * first_chunk)};
      return {levels, 2 * levels, (2 * bytes) + (2 * (levels - 1) * first_chunk)};
    case algorithm::two_shot: return {2, 2 * others, scattered};
    default: return {1, others, others * bytes};
  }
}

// How many ranks of one host send over its network adapter at once.
std::uint64_t adapter_sharers(algorithm method, collective kind, const topology& layout) {
  const bool in_a_line = method == algorithm::ring || method == algorithm::tree;
  return in_a_line || (method == algorithm::one_shot && has_root(kind)) ? 1 : layout.most_on_a_host();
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

std::uint64_t estimate_two_level(std::uint64_t bytes, const topology& layout, link_costs local, link_costs remote) {
  const std::uint64_t mates = layout.most_on_a_host() - 1;
  const std::uint64_t at_home = price({2, 2 * mates, 2 * mates * (bytes / layout.fewest_on_a_host())}, local);
  return at_home + price(path_of(algorithm::ring, collective::all_reduce, bytes, layout.hosts().size(), 0), remote);
}

}  // namespace

std::uint64_t estimate(algorithm method, collective kind, std::uint64_t bytes, const cluster& job) {
  const topology& layout = job.layout;
  if (layout.size() == 1) return 0;
  link_costs local = job.shared_memory ? shared_memory_costs : loopback_costs;
  if (job.crowded) {
    local.step_ns += crowding_costs.step_ns;
    local.message_ns += crowding_costs.message_ns;
  }
  const bool one_host = layout.hosts().size() == 1;

  if (method == algorithm::two_level) {
    if (one_host || layout.most_on_a_host() == 1) return std::numeric_limits<std::uint64_t>::max();
    return estimate_two_level(bytes, layout, local, network_costs);
  }
  const critical_path path = path_of(method, kind, bytes, layout.size(), chunk_bytes(method, kind, bytes, job));
  if (one_host) return price(path, local) + large_buffer_surcharge(method, kind, bytes, job.shared_memory, local);
  // Flows that converge on one host overrun switch buffers, and those that keep changing partners lose their pace.
  // A ring's do neither.
  const bool is_steady = method == algorithm::ring || layout.hosts().size() == 2;
  const std::uint64_t time = price(path, network_costs, adapter_sharers(method, kind, layout));
  return is_steady ? time : time + (time / (folds_in_rank_order(method) ? 4 : 6));
}

algorithm cheapest(collective kind, std::uint64_t bytes, bool in_rank_order, const cluster& job) {
  return *std::ranges::min_element(all_algorithms, {}, [&](algorithm method) {
    const bool fits = implements(method, kind) && (!in_rank_order || folds_in_rank_order(method));
    return fits ? estimate(method, kind, bytes, job) : std::numeric_limits<std::uint64_t>::max();
  });
}

std::size_t largest_chunk(const cluster& job) {
  if (!job.shared_memory) return max_message_size;
  // Shared memory likes chunks that stay in the cache, which holds fewer of each peer's the more peers there are. Each
  // local peer gets blocks for a few, from a fixed budget.
  const std::uint64_t on_one_host = (job.layout.size() <= 2 ? 128 : 64) * kibibyte;
  const std::uint64_t best = job.layout.hosts().size() == 1 ? on_one_host : max_message_size;
  return std::clamp(std::bit_floor(2048 * kibibyte / job.layout.most_on_a_host()), 16 * kibibyte, best);
}

std::size_t chunk_bytes(algorithm method, collective kind, std::uint64_t bytes, const cluster& job) {
  std::uint64_t chunk = largest_chunk(job);
  // A reduction over all ranks holds a chunk from each at once.
  if (folds_in_rank_order(method) && reduces(kind)) chunk = std::min(chunk, 8192 * kibibyte / job.layout.size());
  // A pipeline needs many chunks to fill.
  const bool pipelined = method == algorithm::tree || (method == algorithm::ring && has_root(kind));
  if (pipelined && job.layout.hosts().size() > 2) chunk = std::min(chunk, std::max(bytes / 32, 16 * kibibyte));
  return std::bit_floor(chunk);
}

}  // namespace rondo::detail
