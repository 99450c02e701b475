#include "collectives/algorithms/chunk_sizes.hpp"

#include "net/link/link.hpp"
#include "net/link/path_capacity.hpp"

#include <algorithm>
#include <bit>

namespace rondo::detail {
namespace {

// Twice the bandwidth-delay product, since the model is coarse. Even a short path needs enough to bridge the moments
// in which a rank is off its core.
std::uint64_t in_flight_on(const network_path& path) {
  return std::clamp(bytes_in(std::max(2 * path.round_trip, time_between_turns), path), 512 * kibibyte, most_in_flight);
}

// A chunk is passed on only once all of it has arrived, and goes over one stream. So slow paths get short ones.
std::uint64_t network_chunk(const network_path& path) {
  return std::clamp(std::bit_floor(bytes_in(std::chrono::microseconds(500), path)), 64 * kibibyte, max_message_size);
}

// Shared memory likes chunks that stay in the cache, which holds fewer of each peer's the more peers there are. Each
// local peer gets blocks for a few, from a fixed budget.
std::uint64_t shared_memory_chunk(const cluster& job, std::uint64_t at_most) {
  return std::clamp(std::bit_floor(2048 * kibibyte / job.layout.most_on_a_host()), 16 * kibibyte, at_most);
}

}  // namespace

pacing pacing_of(const cluster& job) {
  if (job.is_one_host()) {
    return {job.shared_memory ? shared_memory_chunk(job, (job.layout.size() <= 2 ? 128 : 64) * kibibyte)
                              : max_message_size};
  }
  const std::uint64_t chunk = network_chunk(job.outer_path());
  const std::uint64_t within_site = in_flight_on(job.network.within_site);
  return {chunk, job.shared_memory ? shared_memory_chunk(job, chunk) : chunk,
          std::max(in_flight_on(job.outer_path()), within_site), within_site};
}

pacing pacing_of(algorithm method, collective kind, std::uint64_t bytes, const cluster& job) {
  pacing pace = pacing_of(job);
  std::uint64_t chunk = mixes_links(method, kind) ? pace.local_chunk : pace.chunk;
  // These hold a chunk for every rank, or for every host, at once.
  const bool holds_blocks = method == algorithm::bruck && kind != collective::all_gather;
  if ((folds_in_rank_order(method) && reduces(kind)) || holds_blocks)
    chunk = std::min(chunk, 8192 * kibibyte / job.layout.size());
  if (method == algorithm::hierarchical && kind == collective::reduce_scatter)
    chunk = std::min(chunk, 8192 * kibibyte / job.layout.hosts().size());
  // A pipeline needs many chunks to fill.
  const bool pipelined = method == algorithm::tree || is_chain(method, kind);
  if (pipelined && job.layout.hosts().size() > 2) chunk = std::min(chunk, std::max(bytes / 32, 16 * kibibyte));
  pace.chunk = std::bit_floor(chunk);
  pace.local_chunk = std::min(pace.local_chunk, pace.chunk);
  return pace;
}

}  // namespace rondo::detail
