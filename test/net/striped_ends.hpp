#pragma once

#include "net/tcp/striped_link.hpp"
#include "test/net/link_suite.hpp"
#include "test/support/tcp_pair.hpp"

namespace rondo::test {

/// Gives both ends another connection, and returns the descriptors that they have for it.
inline std::array<int, 2> add_stream(link_suite::two_ends& ends, int number) {
  std::array<detail::descriptor, 2> sockets = tcp_pair();
  const std::array handles{sockets[0].get(), sockets[1].get()};
  ends.near->add_stream(number, std::move(sockets[0]));
  ends.far->add_stream(number, std::move(sockets[1]));
  return handles;
}

/// A `striped_link` whose ends have greeted each other on `Streams` connections.
template <int Streams>
struct striped_ends : link_suite::two_ends {
  striped_ends() {
    std::array<detail::descriptor, 2> sockets = tcp_pair();
    handles.push_back({sockets[0].get(), sockets[1].get()});
    near = std::make_unique<detail::striped_link>(std::move(sockets[0]), Streams);
    far = std::make_unique<detail::striped_link>(std::move(sockets[1]), Streams);
    for (int number = 1; number < Streams; ++number) handles.push_back(add_stream(*this, number));
    for (detail::link* const end : {near.get(), far.get()}) {
      while (end->gauges()->streams < Streams) BOOST_REQUIRE(end->peek() == nullptr);
    }
  }

  std::vector<std::array<int, 2>> handles;
};

}  // namespace rondo::test
