#pragma once

#include <rondo/address.hpp>

#include "runtime/os/descriptor.hpp"

#include <chrono>
#include <cstddef>
#include <span>

namespace rondo::detail {

/// A non-blocking, close-on-exec stream socket for the family of `where`. TCP gets `TCP_NODELAY`, and IPv6 is
/// dual-stack.
descriptor open_stream(const address& where);

/// Gives a stream socket from elsewhere the same flags.
void prepare_stream(int number);

/// What it means when the kernel cannot choose a port.
inline constexpr std::string_view port_shortage = "the ephemeral ports of net.ipv4.ip_local_port_range are used up";

void allow_address_reuse(int number);
/// Closing will reset the connection, and drop what is unsent.
void reset_on_close(int number) noexcept;
/// Has the kernel probe an idle connection every second, which also keeps firewalls from forgetting it. Unless
/// `longest_silence` is 0, it ends the connection if the peer's host is silent, or its window closed, for that long.
void keep_alive(int number, std::chrono::nanoseconds longest_silence = {}) noexcept;

address local_address_of(int number);
/// Empty if the connection is gone.
address peer_address_of(int number);

/// Whether any of `poll`'s `events`, or an error, is there now.
bool is_signalled(int number, short events) noexcept;
/// Whether the connection has ended with nothing left to read.
bool is_exhausted(int number) noexcept;

/// What one non-blocking call did. Both are 0 if it would have blocked.
struct moved_bytes {
  std::size_t count = 0;
  /// An `errno`. The end of the input is `EPIPE`.
  int problem = 0;
};

/// `more_follows` lets the kernel wait for that before it sends a packet.
moved_bytes send_some(int number, std::span<const std::byte> data, bool more_follows = false) noexcept;
moved_bytes recv_some(int number, std::span<std::byte> buffer) noexcept;
/// The same with two buffers, in one system call.
moved_bytes send_both(int number, std::span<const std::byte> first, std::span<const std::byte> second) noexcept;
moved_bytes recv_both(int number, std::span<std::byte> first, std::span<std::byte> second) noexcept;

}  // namespace rondo::detail
