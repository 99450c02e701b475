#include "net/socket/operation.hpp"

#include <poll.h>

namespace rondo::detail {

void socket_operation::begin(socket_machine& machine) const {
  switch (what) {
    case kind::connect: machine.begin_connect(remote); break;
    case kind::accept: machine.require(machine.is_listening(), "accept"); break;
    default: machine.require(machine.state() == socket_state::ready, "send, receive or wait");
  }
}

bool socket_operation::advance(socket_machine& machine, directions taken) {
  switch (what) {
    case kind::connect: return machine.advance_connect();
    case kind::wait_readable:
      return !taken.in && (machine.has_input() || is_signalled(machine.native_handle(), POLLIN));
    case kind::wait_writable: return !taken.out && is_signalled(machine.native_handle(), POLLOUT);
    case kind::accept: {
      std::optional<listener::result> ended = taken.in ? std::nullopt : machine.advance_accept();
      if (!ended) return false;
      if (auto* const made = std::get_if<connection>(&*ended)) {
        accepted = std::move(*made);
      } else {
        problem = std::get<failure>(std::move(*ended));
      }
      return true;
    }
    case kind::transfer: break;
  }
  const std::size_t sent = taken.out ? 0 : machine.send(outgoing);
  const std::size_t received = taken.in ? 0 : machine.recv(incoming);
  // TLS may have sent part of a record, for which the rest must follow.
  has_moved_bytes = has_moved_bytes || (machine.settings().encrypt && !taken.out && !outgoing.empty());
  outgoing = outgoing.subspan(sent);
  incoming = incoming.subspan(received);
  has_moved_bytes = has_moved_bytes || sent + received > 0;
  return outgoing.empty() && incoming.empty();
}

directions socket_operation::needs() const noexcept {
  return {.in = !incoming.empty() || what == kind::accept || what == kind::wait_readable,
          .out = !outgoing.empty() || what == kind::wait_writable};
}

std::string socket_operation::describe(const socket_machine& machine) const {
  const std::string peer = machine.remote_address().to_string();
  switch (what) {
    case kind::connect: return "connecting to " + peer;
    case kind::accept: return "accepting a connection";
    case kind::transfer: return (incoming.empty() ? "sending to " : "receiving from ") + peer;
    default: return "waiting for " + peer;
  }
}

}  // namespace rondo::detail
