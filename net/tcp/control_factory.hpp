#pragma once

#include "net/link/link_factory.hpp"
#include "net/socket/take_stream.hpp"
#include "net/tcp/stream_link.hpp"

namespace rondo::detail {

/// Makes control links. The socket is the link: a Unix socket for `socket_type::proxy`, and else TCP.
class control_factory final : public link_factory {
 public:
  control_factory(member self, socket_type over) : self_(std::move(self)), over_(over) {}

  /// A Unix socket takes the place of shared memory, since it reaches the same peers.
  transport kind() const noexcept override { return over_ == socket_type::proxy ? transport::shm : transport::tcp; }

  std::optional<failure> obstacle(const member& peer) const override {
    return over_ == socket_type::proxy ? unless_on_one_host(self_, peer) : std::nullopt;
  }

  attempt dial() override {
    return {over_, [this](socket connection) { return answer(std::move(connection)); }};
  }

  opening answer(socket caller) override { co_return std::make_unique<stream_link>(take_stream(std::move(caller))); }

 private:
  member self_;
  socket_type over_;
};

}  // namespace rondo::detail
