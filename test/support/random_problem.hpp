#pragma once

#include "collectives/plan/problem.hpp"
#include "collectives/plan/topology.hpp"

#include <array>
#include <random>

namespace rondo::test {

inline constexpr std::array all_collectives{detail::collective::all_reduce, detail::collective::broadcast,
                                            detail::collective::reduce,     detail::collective::reduce_scatter,
                                            detail::collective::all_gather, detail::collective::gather,
                                            detail::collective::scatter,    detail::collective::all_to_all,
                                            detail::collective::scan,       detail::collective::exclusive_scan};

/// A seeded source of choices that is the same with every standard library.
class dice {
 public:
  explicit dice(std::uint64_t seed) : engine_(seed) {}
  std::uint64_t below(std::uint64_t limit) { return engine_() % limit; }
  bool one_in(std::uint64_t chances) { return below(chances) == 0; }
  auto pick(const auto& choices) { return choices[below(choices.size())]; }

 private:
  std::mt19937_64 engine_;
};

/// Ranks dealt at random to up to twelve hosts, and those to up to four sites.
inline detail::topology random_topology(dice& random, int size) {
  std::vector<std::uint64_t> site_of_host(1 + random.below(random.one_in(2) ? 5 : 12));
  const std::uint64_t sites = 1 + random.below(4);
  for (std::uint64_t& site : site_of_host) site = random.below(sites);
  std::vector<std::uint64_t> host_keys(size);
  std::vector<std::uint64_t> site_keys(size);
  for (int rank = 0; rank < size; ++rank) {
    host_keys[rank] = random.below(site_of_host.size());
    site_keys[rank] = site_of_host[host_keys[rank]];
  }
  return detail::topology(host_keys, site_keys);
}

/// Each rank's side of one collective, with counts of up to `most`, sometimes uneven, and in place on some ranks.
inline std::vector<detail::problem> random_problems(dice& random, detail::collective kind, int size,
                                                    std::uint64_t most) {
  using enum detail::collective;
  const int root = has_root(kind) ? static_cast<int>(random.below(size)) : 0;
  std::vector<detail::problem> shapes(size, {.kind = kind, .count = random.below(most + 1), .root = root});
  const bool has_blocks = kind >= reduce_scatter && kind <= all_to_all;
  const bool uneven = has_blocks && random.one_in(2);
  for (int to = 0; uneven && to < size; ++to) {
    std::uint64_t count = random.below(most + 1);
    for (detail::problem& from : shapes) {
      from.count = 0;
      from.counts.push_back(count);
      if (kind != all_to_all) continue;
      shapes[to].output_counts.push_back(count);
      count = random.one_in(4) ? 0 : random.below(most + 1);
    }
  }
  for (int rank = 0; rank < size; ++rank) {
    const bool possible = has_root(kind) ? rank == root : !(uneven && kind == all_to_all);
    shapes[rank].in_place = possible && random.one_in(2);
  }
  return shapes;
}

}  // namespace rondo::test
