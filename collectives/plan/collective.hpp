#pragma once

#include <cstdint>
#include <string_view>

namespace rondo::detail {

/// The values travel between ranks, so they never change.
enum class collective : std::uint8_t {
  all_reduce,
  broadcast,
  reduce,
  reduce_scatter,
  all_gather,
  gather,
  scatter,
  all_to_all,
  scan,
  exclusive_scan,
};

constexpr bool is_scan(collective kind) { return kind == collective::scan || kind == collective::exclusive_scan; }

constexpr bool reduces(collective kind) {
  return kind == collective::all_reduce || kind == collective::reduce || kind == collective::reduce_scatter ||
         is_scan(kind);
}

constexpr bool has_root(collective kind) {
  return kind == collective::broadcast || kind == collective::reduce || kind == collective::gather ||
         kind == collective::scatter;
}

constexpr std::string_view to_string(collective kind) {
  switch (kind) {
    case collective::all_reduce: return "all_reduce";
    case collective::broadcast: return "broadcast";
    case collective::reduce: return "reduce";
    case collective::reduce_scatter: return "reduce_scatter";
    case collective::all_gather: return "all_gather";
    case collective::gather: return "gather";
    case collective::scatter: return "scatter";
    case collective::all_to_all: return "all_to_all";
    case collective::scan: return "scan";
    case collective::exclusive_scan: return "exclusive_scan";
  }
  return "an unknown collective";
}

}  // namespace rondo::detail
