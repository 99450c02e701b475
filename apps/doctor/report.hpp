#pragma once

#include <rondo/stats.hpp>

#include <array>

namespace doctor {

/// What one rank found out about its link to another. It travels to rank 0 as its bytes.
struct finding {
  int rank = 0;
  int peer = 0;
  bool blocked = false;
  rondo::transport link = rondo::transport::tcp;
  double latency_seconds = 0;
  double bytes_per_second = 0;
  int streams = 0;
  std::array<char, 512> reason{};
};

/// Prints the sites, each pair, and then those that are blocked or slow. True if there are none.
bool report(std::vector<finding> pairs, const rondo::stats& job);

}  // namespace doctor
