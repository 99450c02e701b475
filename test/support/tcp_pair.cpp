#include "test/support/tcp_pair.hpp"

#include <rondo/socket.hpp>

#include <boost/asio/io_context.hpp>

#include <future>

namespace rondo::test {

std::array<detail::descriptor, 2> tcp_pair() {
  boost::asio::io_context io;
  socket listener(io.get_executor());
  socket caller(io.get_executor());
  listener.listen(address::loopback(address_family::ipv4));
  auto accepted = std::async([&] { return listener.accept(); });
  caller.connect(listener.local_address());
  return {detail::descriptor::adopt(caller.release()), detail::descriptor::adopt(accepted.get().release())};
}

}  // namespace rondo::test
