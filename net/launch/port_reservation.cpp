#include "net/launch/port_reservation.hpp"

#include "net/socket/system_calls.hpp"
#include "runtime/errors/raise.hpp"

namespace rondo::detail {

descriptor reserve_port(const address& host, port_range range) {
  descriptor holder = open_stream(host);
  const unsigned last = std::max(range.first, range.last);
  // Binding without SO_REUSEADDR passes over other reservations. It also passes over a port that an earlier job left
  // in TIME_WAIT, hence the second round.
  for (const bool shared : {false, true}) {
    if (shared) allow_address_reuse(holder.get());
    for (unsigned port = range.first; port <= last; ++port) {
      const address where = host.with_port(static_cast<std::uint16_t>(port));
      if (::bind(holder.get(), where.data(), where.size()) == 0) {
        allow_address_reuse(holder.get());
        return holder;
      }
      if (const int problem = errno; problem != EADDRINUSE) raise_system("reserving " + where.to_string(), problem);
    }
  }
  if (last == 0) raise(errc::limit_reached, "reserving a port: {}", port_shortage);
  raise(errc::address_in_use, "every port from {} to {} is in use", range.first, last);
}

}  // namespace rondo::detail
