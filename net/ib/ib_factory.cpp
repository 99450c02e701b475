#include "net/ib/ib_factory.hpp"

#include "net/ib/ib_handshake.hpp"

namespace rondo::detail {

ib_factory::ib_factory(asio::any_io_executor executor, options settings, logger log,
                       std::shared_ptr<const memory_registry> registered, local_position position, ib_shape shape)
    : log_(log),
      resources_(std::move(executor), std::move(settings), std::move(log), std::move(registered), shape),
      position_(position) {}

std::optional<failure> ib_factory::obstacle(const member& peer) const {
  if (resources_.settings().encrypt) return failure{{}, "RONDO_ENCRYPT is set, and RDMA cannot be encrypted"};
  const auto known = obstacles_.find(peer.id);
  return known == obstacles_.end() ? std::nullopt : std::optional(known->second);
}

// That a host has no usable port is ordinary, and shows in the reason for the link that it gets instead.
bool ib_factory::note_failure(int rank, const member& peer, const failure& cause, bool was_asked) {
  const bool is_new = obstacles_.try_emplace(peer.id, cause).second;
  if (is_new && cause.code != errc::connection_ended && (was_asked || cause.code == errc::limit_reached))
    log_.warn("rank {} cannot be reached by RDMA: {}", rank, cause.message);
  return true;
}

link_factory::attempt ib_factory::prepare_call(bool is_mending) {
  resources_.ports(is_mending ? clock::now() : time_point::min());  // Throws if there is none.
  return {socket_type::net_ib,
          [this, is_mending](socket connection) { return shake_hands(std::move(connection), position_, is_mending); }};
}

link_factory::opening ib_factory::shake_hands(socket connection, std::optional<local_position> position,
                                              bool is_mending) {
  ib_handshake steps(resources_, std::move(connection), position, is_mending);
  co_return co_await steps.run();
}

}  // namespace rondo::detail
