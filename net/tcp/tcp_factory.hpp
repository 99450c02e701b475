#pragma once

#include "net/link/link_factory.hpp"
#include "net/socket/take_stream.hpp"
#include "net/tcp/striped_link.hpp"

namespace rondo::detail {

/// Makes links for data over TCP. The socket becomes the link's first stream.
class tcp_factory final : public link_factory {
 public:
  /// `fixed_streams` is as `options::streams`.
  explicit tcp_factory(int fixed_streams) : fixed_streams_(fixed_streams) {}

  transport kind() const noexcept override { return transport::tcp; }
  std::optional<failure> obstacle(const member& /*peer*/) const override { return std::nullopt; }

  attempt dial() override {
    return {socket_type::net_socket, [this](socket connection) { return answer(std::move(connection)); }};
  }

  opening answer(socket caller) override {
    co_return std::make_unique<striped_link>(take_stream(std::move(caller)), fixed_streams_);
  }

 private:
  int fixed_streams_;
};

}  // namespace rondo::detail
