#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace rondo::detail {

/// Which ranks share a host, and which hosts share a site. Every rank holds the same one.
class topology {
 public:
  /// Its ranks, ascending.
  using host = std::vector<int>;
  /// Its hosts, ordered by their lowest rank.
  using site = std::vector<host>;

  /// Ranks with equal keys share a host, or a site. A host is at the site of its lowest rank, and with no `site_keys`
  /// there is one site.
  explicit topology(std::span<const std::uint64_t> host_keys, std::span<const std::uint64_t> site_keys = {});

  int size() const noexcept { return static_cast<int>(host_of_.size()); }

  /// Ordered by their lowest rank.
  const std::vector<site>& sites() const noexcept { return sites_; }
  /// Those of each site in turn.
  const std::vector<host>& hosts() const noexcept { return hosts_; }
  const host& host_of(int rank) const { return hosts_[host_of_[rank]]; }
  bool share_a_host(int one, int other) const { return host_of_[one] == host_of_[other]; }
  std::size_t site_number_of(int rank) const { return site_of_[rank]; }

  int fewest_on_a_host() const noexcept;
  int most_on_a_host() const noexcept;
  int most_at_a_site() const noexcept;

  /// All ranks, beginning with `first`. The ranks of a host are next to each other, and so are the hosts of a site.
  std::vector<int> ring_from(int first) const;

 private:
  std::vector<site> sites_;
  std::vector<host> hosts_;
  std::vector<std::size_t> host_of_;
  std::vector<std::size_t> site_of_;
};

int ranks_at(const topology::site& hosts) noexcept;

}  // namespace rondo::detail
