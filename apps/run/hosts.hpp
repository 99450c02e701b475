#pragma once

#include "runtime/settings/validate.hpp"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rondo_run {

using rondo::detail::max_ranks;

/// A host as the user lists it.
struct listed_host {
  /// As ssh takes it, perhaps after `user@`.
  std::string name;
  /// How many ranks it takes, if the list says so.
  std::optional<int> slots;
  std::optional<int> ssh_port;
};

/// A host, and the consecutive ranks that run on it.
struct assignment {
  std::string name;
  std::optional<int> ssh_port;
  int first_rank = 0;
  int ranks = 0;
};

// These throw `std::runtime_error`, with a message for the user.

/// Reads `a,b:4`, or the lines of an Open MPI or MPICH hostfile. `source` names the text in messages.
std::vector<listed_host> parse_hosts(std::string_view text, std::string_view source);
std::vector<listed_host> read_hostfile(const std::string& path);

/// Fills the hosts' slots in order, or spreads the ranks evenly if no host has a count. A `size` of 0 fills every slot.
/// Hosts that get no rank are left out.
std::vector<assignment> assign_ranks(const std::vector<listed_host>& hosts, int size);

}  // namespace rondo_run
