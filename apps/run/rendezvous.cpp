#include "apps/run/rendezvous.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <netinet/in.h>
#include <sys/socket.h>

namespace rondo_run {

reserved_root reserve_loopback_root() {
  const char* const action = "cannot reserve a port on 127.0.0.1";
  unique_fd socket(checked(action, [] { return ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0); }));
  const int on = 1;
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof(address);
  checked(action, [&] { return ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)); });
  checked(action, [&] { return ::bind(socket.get(), generic, length); });
  checked(action, [&] { return ::getsockname(socket.get(), generic, &length); });
  return {std::move(socket), fmt::format("127.0.0.1:{}", ntohs(address.sin_port))};
}

std::string make_secret() {
  std::array<unsigned char, 32> secret{};
  checked("cannot make a secret", [&] { return ::getentropy(secret.data(), secret.size()); });
  return fmt::format("{:02x}", fmt::join(secret, ""));
}

}  // namespace rondo_run
