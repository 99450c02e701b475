#pragma once

#include "net/ib/ib_resources.hpp"
#include "net/ib/setup_messages.hpp"

namespace rondo::detail {

/// One end's part in opening an RDMA link over a socket.
///
/// The ends tell each other their ports. The caller then names pairs of them, which both try, until it knows which to
/// use. Each end reports every step, so unless the socket fails, both get a link or both throw the same cause.
class ib_handshake {
 public:
  /// Only the caller has a `position`. For a link that is being mended, the ports are surveyed and tried afresh.
  ib_handshake(ib_resources& resources, socket connection, std::optional<local_position> position, bool is_mending);

  asio::awaitable<std::unique_ptr<link>> run();

 private:
  bool is_caller() const noexcept { return position_.has_value(); }
  asio::awaitable<void> exchange_ports();
  asio::awaitable<std::vector<port_pair>> find_rails();
  asio::awaitable<rail_choice> announce_choice(local_position position);
  asio::awaitable<rail_choice> hear_choice();
  asio::awaitable<void> try_pairs(std::span<const port_pair> pairs);
  /// Sets `link_`, unless it returns why not.
  asio::awaitable<std::optional<failure>> connect(std::span<const port_pair> pairs);

  ib_resources& resources_;
  socket connection_;
  std::optional<local_position> position_;
  /// What was found out before this is not trusted.
  time_point since_;
  /// For ports whose next hop is not found.
  clock::duration time_left_for_failures_ = std::chrono::seconds(10);
  /// Held by the caller during a trial.
  std::shared_ptr<void> turn_;
  std::vector<ib_port> own_ports_;
  std::vector<port_address> own_addresses_;
  std::vector<port_address> peer_addresses_;
  std::unique_ptr<ib_link> link_;
};

}  // namespace rondo::detail
