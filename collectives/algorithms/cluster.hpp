#pragma once

#include <rondo/options.hpp>

#include "collectives/plan/topology.hpp"

namespace rondo::detail {

/// What the choice of algorithm knows of a job. Every rank holds the same, and computes with integers only, so every
/// rank chooses the same.
struct cluster {
  topology layout;
  bool shared_memory = true;
  /// Some machine runs more ranks than it has cores.
  bool crowded = false;
  network_model network;

  bool is_one_host() const noexcept { return layout.hosts().size() == 1; }
  bool has_sites() const noexcept { return layout.sites().size() > 1; }
  /// The longest kind of path that the job has.
  const network_path& outer_path() const noexcept { return has_sites() ? network.between_sites : network.within_site; }
};

}  // namespace rondo::detail
