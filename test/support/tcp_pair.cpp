#include "test/support/tcp_pair.hpp"

#include "net/socket/take_stream.hpp"

#include <boost/asio/io_context.hpp>

#include <future>

namespace rondo::test {

std::array<detail::descriptor, 2> tcp_pair() {
  auto [near, far] = stream_pair(false);
  return {near.take_descriptor(), far.take_descriptor()};
}

std::array<detail::byte_stream, 2> stream_pair(bool encrypts) {
  boost::asio::io_context io;
  const socket_options settings{.secret = "ours", .encrypt = encrypts};
  socket listener(io.get_executor(), settings);
  socket caller(io.get_executor(), settings);
  listener.listen(address::loopback(address_family::ipv4));
  auto accepted = std::async([&] { return listener.accept(); });
  caller.connect(listener.local_address());
  return {detail::take_stream(std::move(caller)), detail::take_stream(accepted.get())};
}

}  // namespace rondo::test
