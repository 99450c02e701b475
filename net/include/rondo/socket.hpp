#pragma once

#include <rondo/address.hpp>
#include <rondo/detail/launch.hpp>
#include <rondo/resolve.hpp>
#include <rondo/socket_options.hpp>

#include <cstddef>
#include <span>

namespace rondo {

namespace detail {
class socket_core;
}

/// A TCP or Unix stream whose two ends have agreed on a magic, a type, a protocol version and a secret; or a listener
/// for such streams. docs/sockets.md is its manual.
///
/// Its operations follow the @ref operations "common rules", and complete as `void(error_code)` unless they yield a
/// socket. Any thread may call it. Operations of one direction run in the order of initiation. Cancelling one is
/// harmless unless it is a connect or has moved bytes: that, like a broken connection, fails the socket and all its
/// operations.
class socket {
 public:
  /// Any I/O executor of Asio.
  using executor_type = boost::asio::any_io_executor;

  /// What `async_wait` waits to be able to do.
  enum class wait_type : std::uint8_t { read, write };
  /// The result of `try_recv`.
  enum class recv_status : std::uint8_t { pending, complete, peer_closed };

  /// In the state `none`, as a moved-from socket is. Operations on it throw `invalid_state`.
  socket() = default;
  /// In the state `initialized`, from which it may listen, connect or adopt.
  explicit socket(const executor_type& executor, socket_options options = {});
  /// Operations move with the socket.
  socket(socket&&) noexcept = default;
  /// First closes this one.
  socket& operator=(socket&& other) noexcept;
  ~socket() { close(); }

  /// Where handlers run by default.
  executor_type get_executor() const;
  /// docs/sockets.md draws the states.
  socket_state state() const;
  /// Why it went into the state `error`.
  std::optional<rondo::failure> failure() const;
  /// Empty while it has no descriptor.
  address local_address() const;
  /// Empty unless it is connected.
  address remote_address() const;
  /// The type that the other end declared.
  socket_type peer_type() const;
  /// -1 while it has no descriptor.
  int native_handle() const;

  /// Port 0 lets the kernel choose, and `[::]` takes IPv4 too. If it throws, another address may be tried.
  void listen(const address& where);
  /// Owns a connected stream socket, and is `ready` without a handshake, so it cannot be encrypted. If it throws, the
  /// caller still owns it.
  void adopt(int descriptor);
  /// Gives up the non-blocking descriptor of a `ready` socket that has no operation and is not encrypted, and is
  /// `closed`.
  [[nodiscard]] int release();
  /// Ends every operation with `errc::closed`, and returns once nothing touches their buffers.
  void close() noexcept;

  /// Completes once the listener has accepted it and the handshake is over.
  template <token_for<void> Token = as_future_t>
  auto async_connect(const address& remote, Token&& token = {}) {
    return detail::launch<void>(owner(), std::forward<Token>(token),
                                [remote](auto& core, auto done) { start_connect(core, remote, std::move(done)); });
  }

  /// Yields a `ready` socket. After a peer of the wrong type, version or secret, or a lack of descriptors, it fails
  /// and the listener goes on.
  template <token_for<socket> Token = as_future_t>
  auto async_accept(Token&& token = {}) {
    return detail::launch<socket>(owner(), std::forward<Token>(token),
                                  [](auto& core, auto done) { start_accept(core, std::move(done)); });
  }

  /// Sends all of `data` while it fills all of `buffer`, so two peers that both call it cannot deadlock.
  template <token_for<void> Token = as_future_t>
  auto async_send_recv(std::span<const std::byte> data, std::span<std::byte> buffer, Token&& token = {}) {
    return detail::launch<void>(owner(), std::forward<Token>(token), [data, buffer](auto& core, auto done) {
      start_transfer(core, data, buffer, std::move(done));
    });
  }

  /// Completes once the kernel has all of `data`.
  template <token_for<void> Token = as_future_t>
  auto async_send(std::span<const std::byte> data, Token&& token = {}) {
    return async_send_recv(data, {}, std::forward<Token>(token));
  }

  /// Completes once all of `buffer` is filled.
  template <token_for<void> Token = as_future_t>
  auto async_recv(std::span<std::byte> buffer, Token&& token = {}) {
    return async_send_recv({}, buffer, std::forward<Token>(token));
  }

  /// Completes once `progress_recv` or `progress_send` has something to do, or to report.
  template <token_for<void> Token = as_future_t>
  auto async_wait(wait_type direction, Token&& token = {}) {
    return detail::launch<void>(owner(), std::forward<Token>(token),
                                [direction](auto& core, auto done) { start_wait(core, direction, std::move(done)); });
  }

  /// Blocking `async_connect`. The blocking calls throw `error`, and neither need nor run the `io_context`.
  void connect(const address& remote);
  /// Blocking `async_accept`.
  socket accept();
  /// Blocking `async_send_recv`.
  void send_recv(std::span<const std::byte> data, std::span<std::byte> buffer);
  /// Blocking `async_send`.
  void send(std::span<const std::byte> data) { send_recv(data, {}); }
  /// Blocking `async_recv`.
  void recv(std::span<std::byte> buffer) { send_recv({}, buffer); }
  /// Blocking `async_wait`.
  void wait(wait_type direction);

  /// Moves what it can without blocking, from `offset` on, and advances `offset`. True once that is at the end.
  bool progress_send(std::span<const std::byte> data, std::size_t& offset);
  /// The same for receiving.
  bool progress_recv(std::span<std::byte> buffer, std::size_t& offset);
  /// Like `progress_recv`, but the end of the connection is reported rather than thrown.
  recv_status try_recv(std::span<std::byte> buffer, std::size_t& offset);

 private:
  friend detail::socket_core;

  const std::shared_ptr<detail::operation_owner>& owner() const;
  detail::socket_core& core() const;

  static void start_connect(detail::operation_owner& core, const address& remote, detail::completion<> done);
  static void start_accept(detail::operation_owner& core, detail::completion<socket> done);
  static void start_transfer(detail::operation_owner& core, std::span<const std::byte> data,
                             std::span<std::byte> buffer, detail::completion<> done);
  static void start_wait(detail::operation_owner& core, wait_type direction, detail::completion<> done);

  std::shared_ptr<detail::operation_owner> core_;
};

}  // namespace rondo
