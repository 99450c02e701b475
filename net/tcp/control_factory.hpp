#pragma once

#include "net/link/link_factory.hpp"
#include "net/socket/take_descriptor.hpp"
#include "net/tcp/stream_link.hpp"

namespace rondo::detail {

/// Makes control links. The socket is the link: a Unix socket for `socket_type::proxy`, and else TCP.
class control_factory final : public link_factory {
 public:
  /// `longest_silence` is as for `stream_link::detect_silence`.
  control_factory(member self, socket_type over, std::chrono::milliseconds longest_silence)
      : self_(std::move(self)), over_(over), longest_silence_(longest_silence) {}

  /// A Unix socket takes the place of shared memory, since it reaches the same peers.
  transport kind() const noexcept override { return over_ == socket_type::proxy ? transport::shm : transport::tcp; }

  std::optional<failure> obstacle(const member& peer) const override {
    return over_ == socket_type::proxy ? unless_on_one_host(self_, peer) : std::nullopt;
  }

  attempt dial() override {
    return {over_, [this](socket connection) { return answer(std::move(connection)); }};
  }

  opening answer(socket caller) override {
    auto opened = std::make_unique<stream_link>(take_descriptor(std::move(caller)));
    opened->detect_silence(longest_silence_);
    co_return opened;
  }

 private:
  member self_;
  socket_type over_;
  std::chrono::milliseconds longest_silence_;
};

}  // namespace rondo::detail
