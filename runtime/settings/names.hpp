#pragma once

#include <array>
#include <string_view>

namespace rondo::detail {

// How settings spell each enumeration, in the order of its values.

inline constexpr auto transport_names = std::to_array<std::string_view>({"shm", "ib", "tcp"});

inline constexpr auto algorithm_names =
    std::to_array<std::string_view>({"auto", "ring", "recursive_doubling", "halving_doubling", "tree", "one_shot",
                                     "two_shot", "two_level", "hierarchical", "bruck"});

inline constexpr auto launcher_names = std::to_array<std::string_view>({"none", "torchrun", "pmix", "pmi", "slurm"});

inline constexpr auto quorum_names = std::to_array<std::string_view>({"survivors", "majority"});

inline constexpr auto log_level_names =
    std::to_array<std::string_view>({"trace", "debug", "info", "warn", "error", "critical", "off"});

}  // namespace rondo::detail
