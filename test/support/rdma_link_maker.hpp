#pragma once

#include "net/ib/ib_resources.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_future.hpp>

#include <sys/socket.h>

namespace rondo::test {

/// Makes both ends of RDMA links within this process, with no handshake. The links may outlive it.
class rdma_link_maker {
 public:
  using ends = std::array<std::unique_ptr<detail::ib_link>, 2>;

  /// Only the near end sends `registered` memory where it lies.
  rdma_link_maker(detail::ib_shape shape, std::shared_ptr<const detail::memory_registry> registered,
                  const options& settings = {})
      : sides_{{{io_.get_executor(), settings, {}, std::move(registered), shape},
                {io_.get_executor(), settings, {}, std::make_shared<detail::memory_registry>(), shape}}} {}

  /// Each rail leads from one of the first usable ports to the same port.
  ends make(std::uint16_t rails = 1) {
    std::vector<detail::port_pair> pairs(rails);
    for (std::uint16_t port = 0; port < rails; ++port) pairs[port] = {port, port};
    std::array<int, 2> sockets{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets.data()) != 0) detail::raise_system("socketpair");
    ends made;
    for (const int side : {0, 1}) {
      const std::vector<detail::ib_port> ports = sides_.at(side).ports();
      std::vector<detail::port_address> addresses(ports.size());
      std::ranges::transform(ports, addresses.begin(), &detail::ib_port::address);
      made.at(side) = sides_.at(side).make_link(ports, addresses, pairs);
      made.at(side)->start(detail::descriptor::adopt(sockets.at(side)));
    }
    for (const int side : {0, 1}) {
      for (std::size_t index = 0; index < rails; ++index)
        connect(made.at(side)->rails()[index], made.at(1 - side)->rails()[index]);
    }
    return made;
  }

 private:
  void connect(detail::rail& own, const detail::rail& peer) {
    std::future<void> connected = boost::asio::co_spawn(
        io_, own.connect(peer.address(), sides_[0].settings(), std::chrono::minutes(1)), boost::asio::use_future);
    while (connected.wait_for(std::chrono::seconds(0)) != std::future_status::ready) io_.run_one();
    connected.get();
  }

  boost::asio::io_context io_;
  std::array<detail::ib_resources, 2> sides_;
};

}  // namespace rondo::test
