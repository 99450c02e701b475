#pragma once

#include <chrono>
#include <optional>
#include <vector>

namespace rondo::detail {

/// Finds the sites among some hosts, from their round trips to a few landmarks. It does no I/O.
///
/// The first landmark is host 0, and each further one is the host that is farthest from all so far. So landmarks fall
/// in different sites for as long as there is a site without one. When the last site gets its own, the longest distance
/// to a landmark collapses, and each host belongs with its nearest. If that never happens, there is only one site.
/// If it happens again at a millisecond or more, some sites were only nearer to each other, and the last time counts.
class site_finder {
 public:
  using distance = std::chrono::microseconds;
  static constexpr std::size_t most_sites = 16;

  explicit site_finder(std::size_t hosts) : nearest_(hosts), sites_(hosts) {}

  /// The host whose round trips are wanted next, or nothing once the sites are known.
  std::optional<std::size_t> landmark() const;
  /// Whether the round trip from `host` to that one could change the outcome.
  bool wants(std::size_t host) const;
  /// One for each host, and empty where it was not wanted or could not be measured.
  void note(const std::vector<std::optional<distance>>& round_trips);

  /// Each host's site. Site 0 is that of host 0, and site 1 the farthest from it.
  const std::vector<std::size_t>& sites() const noexcept { return sites_; }

 private:
  struct placement {
    std::size_t site = 0;
    distance away{};
  };

  std::size_t farthest() const;
  distance radius() const { return nearest_[farthest()].away; }

  std::vector<placement> nearest_;
  std::vector<std::size_t> sites_;
  std::size_t landmarks_ = 0;
  bool has_collapsed_ = false;
};

}  // namespace rondo::detail
