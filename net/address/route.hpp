#pragma once

#include <rondo/interface.hpp>

#include <functional>

namespace rondo::detail {

/// Where a connection goes, and the address that it leaves from. An empty source is left to the kernel.
struct route {
  address target;
  address source;

  friend bool operator==(const route&, const route&) = default;
};

/// The source that the kernel would choose for a connection to `target`, or an empty one if it knows no way there.
address default_source_for(const address& target);

/// The interfaces that `RONDO_SOCKET_IFNAME` selects, and the ways out of them.
class selected_interfaces {
 public:
  using source_lookup = std::function<address(const address& target)>;

  /// Selects none if the setting is empty.
  explicit selected_interfaces(const options& settings);
  selected_interfaces(std::vector<network_interface> selected, source_lookup default_source);

  bool empty() const noexcept { return selected_.empty(); }

  /// What to try, in order: each target from a selected address, and then as the kernel chooses, where that differs.
  std::vector<route> routes_to(std::span<const address> targets) const;

  /// Routes to a host with the addresses `targets` that between them use every card which reaches the other end.
  /// The first is `known`, which has worked.
  std::vector<route> cards_to(std::span<const address> targets, const route& known) const;

 private:
  const network_interface* owner_of(const address& source) const;

  std::vector<network_interface> selected_;
  source_lookup default_source_;
};

}  // namespace rondo::detail
