#include "collectives/algorithms/critical_path.hpp"

#include <algorithm>
#include <bit>

namespace rondo::detail {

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
      if (is_chain(method, kind)) return {others, others, bytes + ((others - 1) * first_chunk)};
      return {others, others, others * bytes};
    case algorithm::recursive_doubling: {
      std::uint64_t steps = levels + (2 * extra);
      if (kind == collective::scan) steps = std::bit_width(others);
      if (kind == collective::exclusive_scan) steps = 1 + std::bit_width(others - 1);
      return {steps, steps, steps * bytes};
    }
    case algorithm::halving_doubling:
      return {2 * (levels + extra), 2 * (levels + extra), scattered + (2 * extra * bytes)};
    case algorithm::tree:
      if (everywhere) return {2 * levels, 3 * levels, (3 * bytes) + (3 * (levels - 1) * first_chunk)};
      return {levels, 2 * levels, (2 * bytes) + (2 * (levels - 1) * first_chunk)};
    case algorithm::two_shot:
      return kind == collective::broadcast ? critical_path{2, 2 * others, bytes}
                                           : critical_path{2, 2 * others, scattered};
    case algorithm::bruck: {
      const std::uint64_t blocks = kind == collective::all_to_all ? (levels + extra) * ranks / 2 : others;
      return {levels + extra, ranks / 2 * bytes <= chunk ? levels + extra : blocks, blocks * bytes};
    }
    default: return {1, others, others * bytes};
  }
}

}  // namespace rondo::detail
