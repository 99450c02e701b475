#pragma once

#include "net/address/route.hpp"
#include "net/bootstrap/member.hpp"

#include <boost/asio/awaitable.hpp>

#include <map>

namespace rondo::detail {

/// What a rank has learnt of how to reach the others by TCP.
class route_table {
 public:
  explicit route_table(const options& settings) : family_(settings.socket_family), cards_(settings) {}

  /// What to try for a callee that is known only by these names.
  boost::asio::awaitable<std::vector<route>> routes_to(std::vector<std::string> names) const;
  /// What to try for `callee`, from a rank with the host key `own_host`.
  boost::asio::awaitable<std::vector<route>> routes_to(member callee, std::uint64_t own_host) const;
  /// Those that are likely to work, since they or their reverse last did. There may be none.
  std::vector<route> known_routes_to(std::uint64_t callee) const;
  /// The same as `routes_to` if none were known.
  boost::asio::awaitable<std::vector<route>> all_routes_to(member callee, std::uint64_t own_host) const;
  /// The first route that ever worked. Any other may be through a slower network.
  std::optional<route> usual_route_to(std::uint64_t callee) const;
  /// One route for each card that reaches `callee`. The first is `known`.
  std::vector<route> cards_to(const member& callee, const route& known) const;

  void note_success(std::uint64_t callee, const route& way);
  /// `way` has reached the root by the name in `RONDO_ROOT`, which may be on a network that is not selected.
  void note_root(std::uint64_t root, const route& way);
  /// `caller` has called from `source`. If it offers that address, it is the way back.
  void note_caller(const member& caller, const address& source);

 private:
  address_family family_;
  selected_interfaces cards_;
  std::map<std::uint64_t, std::vector<route>> known_;
  std::map<std::uint64_t, route> usual_;
  std::map<std::uint64_t, address> last_resorts_;
};

}  // namespace rondo::detail
