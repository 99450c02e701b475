#pragma once

#include "net/socket/connector.hpp"
#include "net/socket/listener.hpp"

namespace rondo::detail {

/// A socket's state, and the steps that change it. No step blocks, so that a reactor and `poll` can both drive them.
/// A step that throws leaves it to the caller whether to `fail`.
class socket_machine {
 public:
  socket_machine(socket_options settings, std::uint32_t version);
  socket_machine(const socket_machine&) = delete;
  socket_machine& operator=(const socket_machine&) = delete;

  const socket_options& settings() const noexcept { return settings_; }
  std::uint32_t version() const noexcept { return terms_.version; }
  socket_state state() const noexcept { return state_.get(); }
  const std::optional<failure>& diagnosis() const noexcept { return diagnosis_; }
  const address& remote_address() const noexcept { return peer_.remote; }
  socket_type peer_type() const noexcept { return peer_.peer_type; }
  int native_handle() const noexcept;
  bool has_input() const noexcept { return peer_.stream.has_input(); }
  bool is_listening() const noexcept { return listener_.has_value(); }

  /// Unless `possible`, throws why `action` is not: the earlier failure, or the state.
  void require(bool possible, std::string_view action) const;

  void listen(const address& where);
  std::optional<listener::result> advance_accept() { return listener_->advance(clock::now()); }
  void begin_connect(const address& remote);
  bool advance_connect();
  void adopt(connection made);

  std::size_t send(std::span<const std::byte> data);
  std::size_t recv(std::span<std::byte> buffer);

  /// What an accept or a connect waits for, or else a transfer in these directions.
  interest awaited(bool receives, bool sends) const noexcept;

  /// These three leave it without a descriptor. The first failure stays.
  void fail(const failure& diagnosis);
  void close() noexcept;
  byte_stream release();

 private:
  std::size_t count_or_raise(moved_bytes moved, std::string_view action) const;
  void drop_descriptors() noexcept;

  socket_options settings_;
  handshake_terms terms_;
  state_tracker state_;
  std::optional<failure> diagnosis_;
  std::optional<connector> connector_;
  std::optional<listener> listener_;
  connection peer_;
};

}  // namespace rondo::detail
