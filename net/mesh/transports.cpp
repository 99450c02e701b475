#include "net/mesh/transports.hpp"

#include "net/ib/ib_factory.hpp"
#include "net/shm/shm_factory.hpp"
#include "net/tcp/control_factory.hpp"
#include "net/tcp/tcp_factory.hpp"

namespace rondo::detail {
namespace {

std::unique_ptr<link_factory> make_factory(transport kind, const rank_resources& rank, const message_limits& limits) {
  const switchboard& board = *rank.board;
  switch (kind) {
    case transport::shm: return std::make_unique<shm_factory>(board.self(), rank.segments, limits.local);
    case transport::ib:
      return std::make_unique<ib_factory>(
          board.executor(), board.settings(), board.log(), rank.segments->registered(),
          rank.position.value_or(local_position()),
          ib_shape{.largest_message = static_cast<std::uint32_t>(limits.remote), .in_flight = limits.in_flight});
    case transport::tcp: break;
  }
  return std::make_unique<tcp_factory>(board.settings().streams);
}

}  // namespace

transports::transports(const rank_resources& rank, const message_limits& limits)
    : within_site_(rank.within_site), between_sites_(rank.between_sites) {
  const options& settings = rank.board->settings();
  for (const transport kind : settings.transports) data_.push_back(make_factory(kind, rank, limits));
  // Control goes over a socket whatever the data does, since its end is what shows a death.
  for (const socket_type over : {socket_type::proxy, socket_type::bootstrap})
    control_.push_back(std::make_unique<control_factory>(rank.board->self(), over));
}

}  // namespace rondo::detail
