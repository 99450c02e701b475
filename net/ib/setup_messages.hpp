#pragma once

#include "net/bootstrap/frames.hpp"
#include "net/ib/rail.hpp"

// What the two ends say on their socket while they open an RDMA link.

namespace rondo::detail {

/// One end's result of a step: a value, or why there is none.
template <class Value>
struct step_result {
  std::optional<failure> trouble;
  Value value{};

  static void fields(auto& self, auto& wire) { wire(self.trouble, self.value); }
};

using port_offer = step_result<std::vector<port_address>>;

/// How one pair of ports has done so far in a trial.
struct trial_report {
  std::optional<failure> trouble;
  rail_address address;
  ring_grant memory;

  static void fields(auto& self, auto& wire) { wire(self.trouble, self.address, self.memory); }
};

/// What the peer has reported, as this end should pass it on.
failure at_other_end(const failure& reported);

// These throw `protocol_error` unless a rank could have sent it.
void check_ports(std::span<const port_address> offered);
void check_choice(const rail_choice& choice, std::span<const port_address> own, std::span<const port_address> peer);

/// Sends `own`, and returns the peer's. Both ends may call it at once, since these messages fit in a socket's buffer.
template <class Message>
asio::awaitable<Message> exchange_messages(socket& connection, const Message& own) {
  co_await send_message(connection, own);
  co_return co_await receive_message<Message>(connection);
}

}  // namespace rondo::detail
