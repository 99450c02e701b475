#include "net/mesh/transports.hpp"

#include "net/ib/ib_factory.hpp"
#include "net/shm/shm_factory.hpp"
#include "net/tcp/stream_factory.hpp"

namespace rondo::detail {
namespace {

std::unique_ptr<link_factory> make_factory(transport kind, const rank_resources& rank, std::size_t largest_message) {
  const switchboard& board = *rank.board;
  switch (kind) {
    case transport::shm: return std::make_unique<shm_factory>(board.self(), rank.segments, largest_message);
    case transport::ib:
      return std::make_unique<ib_factory>(board.executor(), board.settings(), board.log(), rank.segments->registered(),
                                          rank.local_rank.value_or(0),
                                          ib_shape{.largest_message = static_cast<std::uint32_t>(largest_message)});
    case transport::tcp: break;
  }
  return std::make_unique<stream_factory>(board.self(), socket_type::net_socket);
}

}  // namespace

transports::transports(const rank_resources& rank, std::size_t largest_message) {
  const options& settings = rank.board->settings();
  for (const transport kind : settings.transports) data_.push_back(make_factory(kind, rank, largest_message));
  // Control goes over a socket whatever the data does, since its end is what shows a death.
  for (const socket_type over : {socket_type::proxy, socket_type::bootstrap})
    control_.push_back(std::make_unique<stream_factory>(rank.board->self(), over, settings.unreachable_timeout));
}

}  // namespace rondo::detail
