#pragma once

#include <rondo/options.hpp>

#include "runtime/os/cpu_quota.hpp"

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace rondo::detail {

/// What every rank knows of one rank.
struct member {
  /// Random. Its listener says it first, which tells a caller that it has reached the right one.
  std::uint64_t id = 0;
  /// Equal for ranks under one kernel, which share its cores.
  std::uint64_t machine = 0;
  /// Equal for ranks that also share a network namespace, and so may reach each other's Unix sockets.
  std::uint64_t host_key = 0;
  /// Equal for ranks on one `io_context`.
  std::uint64_t context = 0;
  std::string host;
  /// A bit for each core that it may run on.
  std::vector<std::uint64_t> cores;
  cpu_quota quota;
  /// Best first. Each is numeric, or a name that the user advertised.
  std::vector<std::string> addresses;
  /// As it gave it, or as the root found it. Empty in a job that began on one host, and for a newcomer that gave none.
  std::string site;

  /// Fills in what the kernel knows, and a fresh id.
  static member of_this_process(const std::string& site = {});

  /// The abstract name of its Unix socket.
  std::string local_name() const;

  static void fields(auto& self, auto& wire) {
    wire(self.id, self.machine, self.host_key, self.context, self.host, self.cores, self.quota, self.addresses,
         self.site);
  }
};

/// The ranks of one communicator, in order.
struct roster {
  /// Random and never 0. It keeps apart the connections of communicators that share listeners, and of successors.
  std::uint64_t group = 0;
  std::vector<member> members;
  /// Fixed at the join, for all the communicators that descend from it.
  network_model network;
  /// Its rates in bit/s before they were rounded. 0 unless this is the roster of the join that measured them.
  std::uint64_t measured_within_site = 0;
  std::uint64_t measured_between_sites = 0;

  int size() const noexcept { return static_cast<int>(members.size()); }

  static void fields(auto& self, auto& wire) {
    wire(self.group, self.members, self.network, self.measured_within_site, self.measured_between_sites);
  }
};

std::uint64_t random_id();

/// Whether the members on `machine` outnumber the cores that they may use between them.
bool is_crowded(std::span<const member> members, std::uint64_t machine);

/// Whether the members that share the quota of `self` outnumber the cores that it is worth.
bool is_short_of_quota(std::span<const member> members, const member& self);

}  // namespace rondo::detail
