#include "net/socket/system_calls.hpp"

#include "net/address/native.hpp"
#include "runtime/errors/raise.hpp"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/uio.h>

#include <array>

namespace rondo::detail {
namespace {

void set_socket_flag(int number, int level, int name, bool on) {
  const int value = on ? 1 : 0;
  if (::setsockopt(number, level, name, &value, sizeof value) != 0) raise_system("setting a socket option");
}

moved_bytes outcome_of_call(ssize_t result) noexcept {
  if (result > 0) return {.count = static_cast<std::size_t>(result)};
  if (result == 0) return {.problem = EPIPE};
  return {.problem = errno == EAGAIN ? 0 : errno};
}

iovec to_iovec(std::span<const std::byte> bytes) {
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};  // NOLINT(*-const-cast): `sendmsg` only reads it.
}

}  // namespace

descriptor open_stream(const address& where) {
  descriptor stream = descriptor::open(
      [&] { return ::socket(where.data()->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  if (const int problem = errno; !stream) raise_system("opening a socket for " + where.to_string(), problem);
  if (where.family() != address_family::local) set_socket_flag(stream.get(), IPPROTO_TCP, TCP_NODELAY, true);
  if (where.family() == address_family::ipv6) set_socket_flag(stream.get(), IPPROTO_IPV6, IPV6_V6ONLY, false);
  return stream;
}

void prepare_stream(int number) {
  if (::fcntl(number, F_SETFL, ::fcntl(number, F_GETFL) | O_NONBLOCK) != 0 ||
      ::fcntl(number, F_SETFD, FD_CLOEXEC) != 0) {
    raise_system("setting a descriptor's flags");
  }
  if (local_address_of(number).family() != address_family::local) {
    set_socket_flag(number, IPPROTO_TCP, TCP_NODELAY, true);
  }
}

void allow_address_reuse(int number) { set_socket_flag(number, SOL_SOCKET, SO_REUSEADDR, true); }

void reset_on_close(int number) noexcept {
  const linger none{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(number, SOL_SOCKET, SO_LINGER, &none, sizeof none);
}

void keep_alive(int number, std::chrono::nanoseconds longest_silence) noexcept {
  const auto set = [number](int level, int option, int value) {
    ::setsockopt(number, level, option, &value, sizeof value);
  };
  constexpr int most_probes_allowed = 127;
  set(IPPROTO_TCP, TCP_KEEPIDLE, 1);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set(IPPROTO_TCP, TCP_KEEPCNT, most_probes_allowed);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(longest_silence / std::chrono::milliseconds(1)));
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
}

address local_address_of(int number) {
  sockaddr_storage native{};
  socklen_t size = sizeof native;
  if (::getsockname(number, reinterpret_cast<sockaddr*>(&native), &size) != 0) {
    raise_system("reading a socket's address");
  }
  return from_native(native, size);
}

address peer_address_of(int number) {
  sockaddr_storage native{};
  socklen_t size = sizeof native;
  if (::getpeername(number, reinterpret_cast<sockaddr*>(&native), &size) != 0) return {};
  return from_native(native, size);
}

bool is_signalled(int number, short events) noexcept {
  pollfd request{.fd = number, .events = events};
  return uninterrupted([&] { return ::poll(&request, 1, 0); }) > 0;
}

bool is_exhausted(int number) noexcept {
  std::byte next{};
  return outcome_of_call(uninterrupted([&] { return ::recv(number, &next, 1, MSG_DONTWAIT | MSG_PEEK); })).problem != 0;
}

moved_bytes send_some(int number, std::span<const std::byte> data, bool more_follows) noexcept {
  if (data.empty()) return {};
  const int flags = MSG_DONTWAIT | MSG_NOSIGNAL | (more_follows ? MSG_MORE : 0);
  return outcome_of_call(uninterrupted([&] { return ::send(number, data.data(), data.size(), flags); }));
}

moved_bytes recv_some(int number, std::span<std::byte> buffer) noexcept {
  if (buffer.empty()) return {};
  return outcome_of_call(uninterrupted([&] { return ::recv(number, buffer.data(), buffer.size(), MSG_DONTWAIT); }));
}

moved_bytes send_both(int number, std::span<const std::byte> first, std::span<const std::byte> second) noexcept {
  if (second.empty()) return send_some(number, first);
  std::array parts{to_iovec(first), to_iovec(second)};
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  return outcome_of_call(uninterrupted([&] { return ::sendmsg(number, &message, MSG_DONTWAIT | MSG_NOSIGNAL); }));
}

moved_bytes recv_both(int number, std::span<std::byte> first, std::span<std::byte> second) noexcept {
  if (second.empty()) return recv_some(number, first);
  std::array parts{to_iovec(first), to_iovec(second)};
  msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  return outcome_of_call(uninterrupted([&] { return ::recvmsg(number, &message, MSG_DONTWAIT); }));
}

}  // namespace rondo::detail
