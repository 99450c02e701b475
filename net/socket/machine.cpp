#include "net/socket/machine.hpp"

#include "runtime/errors/raise.hpp"

#include <algorithm>

namespace rondo::detail {
namespace {

// Copying more at once would keep other handlers off the thread for too long.
constexpr std::size_t most_bytes_a_call = std::size_t{256} * 1024;

}  // namespace

socket_machine::socket_machine(socket_options settings, std::uint32_t version)
    : settings_(std::move(settings)),
      terms_{settings_.magic, version, settings_.type, settings_.secret, settings_.encrypt} {
  if (terms_.encrypts && terms_.secret.empty()) raise(errc::invalid_argument, "a socket needs a secret to encrypt");
  if (settings_.refused_retries < 0 || settings_.timed_out_retries < 0 || settings_.initial_backoff.count() <= 0 ||
      settings_.max_backoff.count() <= 0) {
    raise(errc::invalid_argument, "a socket's retry counts cannot be negative, and its backoff must be positive");
  }
  state_.apply(socket_event::init);
}

int socket_machine::native_handle() const noexcept {
  if (listener_) return listener_->native_handle();
  return connector_ ? connector_->native_handle() : peer_.stream.get();
}

void socket_machine::require(bool possible, std::string_view action) const {
  if (possible) return;
  if (state() == socket_state::error) throw error(*diagnosis_);
  raise(state() == socket_state::closed ? errc::closed : errc::invalid_state, "a socket cannot {} in the state `{}`",
        action, to_string(state()));
}

void socket_machine::listen(const address& where) {
  require(state_.allows(socket_event::listen), "listen");
  if (where.empty()) raise(errc::invalid_argument, "a socket cannot listen on an empty address");
  listener_.emplace(state_, terms_, where);
}

void socket_machine::begin_connect(const address& remote) {
  require(state_.allows(socket_event::connect), "connect");
  if (remote.empty()) raise(errc::invalid_argument, "a socket cannot connect to an empty address");
  connector_.emplace(state_, settings_, terms_, remote, clock::now());
  peer_.remote = remote;
}

bool socket_machine::advance_connect() {
  std::optional<connection> made = connector_->advance(clock::now());
  if (!made) return false;
  peer_ = std::move(*made);
  connector_.reset();
  return true;
}

void socket_machine::adopt(connection made) {
  state_.apply(socket_event::adopt);
  peer_ = std::move(made);
}

std::size_t socket_machine::send(std::span<const std::byte> data) {
  return count_or_raise(peer_.stream.send(data.first(std::min(data.size(), most_bytes_a_call))), "sending to");
}

std::size_t socket_machine::recv(std::span<std::byte> buffer) {
  return count_or_raise(peer_.stream.receive(buffer.first(std::min(buffer.size(), most_bytes_a_call))),
                        "receiving from");
}

std::size_t socket_machine::count_or_raise(moved_bytes moved, std::string_view action) const {
  if (moved.problem == 0) return moved.count;
  const std::string what = fmt::format("{} {}", action, peer_.remote.to_string());
  if (moved.problem == EPIPE) raise(errc::connection_ended, "{}: the peer closed the connection", what);
  raise_transfer(what, moved.problem);
}

interest socket_machine::awaited(bool receives, bool sends) const noexcept {
  if (listener_) return listener_->awaited();
  if (connector_) return connector_->awaited();
  return {peer_.stream.get(), receives, sends, receives && has_input() ? time_point() : never};
}

void socket_machine::fail(const failure& diagnosis) {
  if (!state_.allows(socket_event::fail)) return;
  state_.apply(socket_event::fail);
  diagnosis_ = diagnosis;
  drop_descriptors();
}

void socket_machine::close() noexcept {
  if (state_.allows(socket_event::close)) state_.apply(socket_event::close);
  drop_descriptors();
}

byte_stream socket_machine::release() {
  require(state() == socket_state::ready, "release its descriptor");
  byte_stream stream = std::move(peer_.stream);
  close();
  return stream;
}

void socket_machine::drop_descriptors() noexcept {
  connector_.reset();
  listener_.reset();
  peer_.stream = {};
}

}  // namespace rondo::detail
