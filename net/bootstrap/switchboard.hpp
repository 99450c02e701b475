#pragma once

#include "net/bootstrap/dial.hpp"
#include "net/bootstrap/lobby.hpp"
#include "net/bootstrap/route_table.hpp"
#include "net/link/outage_limits.hpp"
#include "runtime/async/task_group.hpp"
#include "runtime/log/logger.hpp"

#include <deque>
#include <map>

namespace rondo::detail {

/// A rank's presence on the network: one TCP port and one Unix socket, shared by all the communicators that descend
/// from one join. It puts each caller through to the group that it asks for. Use it from its strand only.
class switchboard : public std::enable_shared_from_this<switchboard> {
 public:
  /// The group of callers who want to join.
  static constexpr std::uint64_t join_group = 0;
  /// The group of callers who want to be admitted to a running job.
  static constexpr std::uint64_t admission_group = 1;
  /// The group of callers who want to measure the path here. It is the last with a fixed number.
  static constexpr std::uint64_t probe_group = 2;

  /// How many of the groups that have ended are remembered, after `disconnect` and after `conclude`.
  static constexpr std::size_t most_ended = 1024;
  static constexpr std::size_t most_concluded = 64;

  using call_handler = std::function<asio::awaitable<void>(socket)>;

  switchboard(asio::any_io_executor executor, asio::any_io_executor strand, options settings);

  /// Listens on one of `ports`: at `only`, if that is not empty, and else on all interfaces. It takes `roots_port` only
  /// if there is no other, since rank 0 may be about to ask for it on this host.
  void listen(const address& only, port_range ports, std::uint16_t roots_port = 0);
  /// Puts the addresses that lead to `root` first among those that this rank offers.
  void offer_towards(const address& root);
  /// Why this rank offers only loopback, and so can be in no job with another host. Empty if nothing is wrong.
  const std::string& why_loopback_only() const noexcept { return why_loopback_only_; }

  const asio::any_io_executor& executor() const noexcept { return executor_; }
  const asio::any_io_executor& strand() const noexcept { return strand_; }
  const options& settings() const noexcept { return settings_; }
  const logger& log() const noexcept { return log_; }
  const member& self() const noexcept { return self_; }

  /// Callers for `group` go to `answer`, first those who were early. Calls are taken only while some group is
  /// connected, so a rank whose communicators have all ended does not keep `run()` alive.
  void connect(std::uint64_t group, call_handler answer);
  /// From now on callers for `group` go to `answer`, or without one are hung up on.
  void disconnect(std::uint64_t group, call_handler answer = nullptr);
  /// The same, in a list of its own, so that many splits do not push out a recovery's decision.
  void conclude(std::uint64_t group, call_handler answer);
  /// Like `connect`, for good, but it does not by itself make the switchboard take calls.
  void serve(std::uint64_t group, call_handler answer) { services_[group] = std::move(answer); }
  const std::shared_ptr<detail::lobby>& lobby() const noexcept { return lobby_; }
  /// From now on the log speaks as `rank`.
  void renumber(int rank);

  /// Reaches the `group` of `callee`: by its Unix socket for `socket_type::proxy`, else by TCP.
  asio::awaitable<socket> dial(member callee, std::uint64_t group, socket_type type, time_point deadline = never);
  /// The same by one route, which fails if its host is silent.
  asio::awaitable<socket> dial_over(route way, std::uint64_t callee, std::uint64_t group, outage_limits limits);
  route_table& routes() noexcept { return routes_; }
  socket_options options_for(socket_type type) const;

  /// Told of each caller that was turned away, or could not be taken.
  std::function<void(const failure&)> on_trouble;

 private:
  struct ended_group {
    std::uint64_t group;
    call_handler answer;
  };

  static asio::awaitable<void> take_calls(std::shared_ptr<switchboard> self, socket& listener);
  static asio::awaitable<void> put_through(std::shared_ptr<switchboard> self, socket caller);
  static asio::awaitable<void> sweep_early_callers(std::shared_ptr<switchboard> self);
  const call_handler* handler_for(std::uint64_t group) const;
  void remember(std::deque<ended_group>& list, std::size_t most, ended_group latest);
  void listen_on_any_of(const address& where, port_range ports, std::uint16_t roots_port);
  std::vector<std::string> offer(std::span<const address> root);

  asio::any_io_executor executor_;
  asio::any_io_executor strand_;
  options settings_;
  logger log_;
  member self_;
  address only_;
  std::string why_loopback_only_;
  socket network_listener_;
  socket local_listener_;
  task_group tasks_;
  std::shared_ptr<detail::lobby> lobby_ = std::make_shared<detail::lobby>(settings_);
  std::map<std::uint64_t, call_handler> services_;
  std::map<std::uint64_t, call_handler> connected_;
  /// Oldest first.
  std::deque<ended_group> ended_;
  std::deque<ended_group> concluded_;
  /// Callers for groups that this rank has yet to open. Each waits for as long as its own deadline lets it.
  std::multimap<std::uint64_t, socket> early_;
  route_table routes_{settings_};
};

}  // namespace rondo::detail
