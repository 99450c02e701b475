#include "apps/doctor/report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

namespace doctor {
namespace {

// Healthy pairs differ by less: across sockets, switches and busy hosts.
constexpr double slow_bandwidth_factor = 5;
constexpr double slow_latency_factor = 10;
constexpr double harmless_latency_seconds = 1e-3;

struct baseline {
  double latency_seconds;
  double bytes_per_second;
};

// The better quartile rather than the median, since one bad host can be in most pairs of a small job.
baseline norm_of(std::vector<finding> alike) {
  const std::size_t quartile = alike.size() / 4;
  std::ranges::sort(alike, {}, &finding::latency_seconds);
  const double latency = alike[quartile].latency_seconds;
  std::ranges::sort(alike, std::greater(), &finding::bytes_per_second);
  return {latency, alike[quartile].bytes_per_second};
}

std::string slowness(const finding& pair, const baseline& usual) {
  if (pair.bytes_per_second * slow_bandwidth_factor < usual.bytes_per_second) {
    return fmt::format("{:.1f} MB/s, where others reach {:.1f}", pair.bytes_per_second / 1e6,
                       usual.bytes_per_second / 1e6);
  }
  if (pair.latency_seconds > std::max(harmless_latency_seconds, usual.latency_seconds * slow_latency_factor))
    return fmt::format("{:.1f} us, where others take {:.1f}", pair.latency_seconds * 1e6, usual.latency_seconds * 1e6);
  return {};
}

void print_sites(const rondo::stats& job) {
  if (job.peers.front().site.empty()) return;
  std::map<std::string, std::vector<std::size_t>> sites;
  for (std::size_t rank = 0; rank < job.peers.size(); ++rank) sites[job.peers[rank].site].push_back(rank);
  for (const auto& [site, ranks] : sites) fmt::print("site {}: ranks {}\n", site, fmt::join(ranks, " "));
  fmt::print("round trip and rate within a site{}: {}\n\n", sites.size() > 1 ? ", then between sites" : "",
             to_string(job.network));
}

void print_table(const std::vector<finding>& pairs) {
  constexpr std::string_view row = "{:>5} {:>5}  {:<7} {:>10} {:>10}  {}\n";
  fmt::print(row, "rank", "peer", "link", "latency us", "MB/s", "why this link");
  for (const finding& pair : pairs) {
    if (pair.blocked) {
      fmt::print(row, pair.rank, pair.peer, "blocked", "-", "-", "-");
    } else {
      const std::string streams = fmt::format("; {} stream{}", pair.streams, pair.streams == 1 ? "" : "s");
      fmt::print(row, pair.rank, pair.peer, to_string(pair.link), fmt::format("{:.1f}", pair.latency_seconds * 1e6),
                 fmt::format("{:.1f}", pair.bytes_per_second / 1e6),
                 pair.reason.data() + (pair.streams > 0 ? streams : ""));
    }
  }
  fmt::print("\n");
}

}  // namespace

bool report(std::vector<finding> pairs, const rondo::stats& job) {
  const std::vector<rondo::peer_stats>& ranks = job.peers;
  std::ranges::sort(pairs, {}, [](const finding& pair) { return std::pair(pair.rank, pair.peer); });
  print_sites(job);
  print_table(pairs);

  // A pair is compared with those that have the same link, and like it are on one host, at one site or at two.
  const auto kind_of = [&](const finding& pair) {
    return std::tuple(pair.link, ranks[pair.rank].host == ranks[pair.peer].host,
                      ranks[pair.rank].site == ranks[pair.peer].site);
  };
  std::map<std::tuple<rondo::transport, bool, bool>, std::vector<finding>> kinds;
  bool healthy = true;
  const auto complain = [&](const char* verdict, const finding& pair, const std::string& evidence) {
    fmt::print("{}: rank {} ({}) and rank {} ({}): {}\n", verdict, pair.rank, ranks[pair.rank].host, pair.peer,
               ranks[pair.peer].host, evidence);
    healthy = false;
  };
  for (const finding& pair : pairs) {
    if (pair.blocked) {
      complain("BLOCKED", pair, "nothing gets through; look for a firewall, a missing route or unequal MTUs");
    } else {
      kinds[kind_of(pair)].push_back(pair);
    }
  }
  for (const auto& [kind, alike] : kinds) {
    const baseline usual = norm_of(alike);
    for (const finding& pair : alike) {
      if (const std::string evidence = slowness(pair, usual); !evidence.empty()) complain("SLOW", pair, evidence);
    }
  }
  if (healthy) fmt::print("No pair is blocked, or much slower than its like.\n");
  std::fflush(stdout);
  return healthy;
}

}  // namespace doctor
