#include <rondo/socket.hpp>

#include "net/socket/core.hpp"
#include "runtime/errors/raise.hpp"

#include <thread>

namespace rondo {
namespace {

using detail::socket_core;
using detail::socket_machine;
using detail::socket_operation;

socket_operation connect_request(const address& remote) {
  return {.what = socket_operation::kind::connect, .remote = remote};
}

socket_operation accept_request() { return {.what = socket_operation::kind::accept}; }

socket_operation transfer_request(std::span<const std::byte> data, std::span<std::byte> buffer) {
  return {.what = socket_operation::kind::transfer, .outgoing = data, .incoming = buffer};
}

socket_operation wait_request(socket::wait_type direction) {
  using kind = socket_operation::kind;
  return {.what = direction == socket::wait_type::read ? kind::wait_readable : kind::wait_writable};
}

socket_core& as_socket_core(detail::operation_owner& owner) { return static_cast<socket_core&>(owner); }

template <class Result>
Result run_blocking(const std::shared_ptr<detail::operation_owner>& owner, socket_operation operation) {
  auto [result, done] = detail::future_access::make<Result>(owner);
  const void* const id = done.id();
  as_socket_core(*owner).start(std::move(operation), std::move(done), socket_core::driver::caller);
  as_socket_core(*owner).drive(id);
  while (!result.ready()) std::this_thread::yield();  // Another thread ended it, and is about to say how.
  return result.get();
}

template <class Byte>
std::span<Byte> bytes_from(std::span<Byte> bytes, std::size_t offset) {
  if (offset > bytes.size()) {
    detail::raise(errc::invalid_argument, "the offset {} is past the end of {} bytes", offset, bytes.size());
  }
  return bytes.subspan(offset);
}

}  // namespace

socket::socket(const executor_type& executor, socket_options options)
    : socket(socket_core::make_socket(executor, std::move(options))) {}

socket& socket::operator=(socket&& other) noexcept {
  socket previous(std::move(other));
  std::swap(core_, previous.core_);
  return *this;
}

const std::shared_ptr<detail::operation_owner>& socket::owner() const {
  if (!core_) detail::raise(errc::invalid_state, "the socket is in the state `none`: it has no executor, or was moved");
  return core_;
}

socket_core& socket::core() const { return as_socket_core(*owner()); }

socket::executor_type socket::get_executor() const { return core_ ? core_->get_executor() : nullptr; }

socket_state socket::state() const {
  return core_ ? core().with_machine(std::mem_fn(&socket_machine::state)) : socket_state::none;
}

std::optional<failure> socket::failure() const {
  return core_ ? core().with_machine(std::mem_fn(&socket_machine::diagnosis)) : std::nullopt;
}

address socket::local_address() const {
  if (!core_) return {};
  return core().with_machine([](const socket_machine& machine) {
    return machine.native_handle() < 0 ? address() : detail::local_address_of(machine.native_handle());
  });
}

address socket::remote_address() const {
  return core_ ? core().with_machine(std::mem_fn(&socket_machine::remote_address)) : address();
}

socket_type socket::peer_type() const {
  return core_ ? core().with_machine(std::mem_fn(&socket_machine::peer_type)) : socket_type::unknown;
}

int socket::native_handle() const {
  return core_ ? core().with_machine(std::mem_fn(&socket_machine::native_handle)) : -1;
}

void socket::listen(const address& where) {
  core().with_machine([&](socket_machine& machine) { machine.listen(where); });
}

void socket::adopt(int descriptor) {
  core().with_machine([descriptor](socket_machine& machine) {
    machine.require(machine.state() == socket_state::initialized, "adopt a descriptor");
    machine.require(!machine.settings().encrypt, "encrypt an adopted descriptor");
    const address remote = detail::peer_address_of(descriptor);
    if (remote.empty()) detail::raise(errc::invalid_argument, "descriptor {} is not a connected socket", descriptor);
    detail::prepare_stream(descriptor);
    machine.adopt({detail::descriptor::adopt(descriptor), remote});
  });
}

int socket::release() {
  core().with_machine([](const socket_machine& machine) {
    machine.require(!machine.settings().encrypt, "release an encrypted stream");
  });
  detail::descriptor plain = core().release().take_descriptor();
  return plain.release();
}

void socket::close() noexcept {
  if (core_) as_socket_core(*core_).close();
}

void socket::start_connect(detail::operation_owner& core, const address& remote, detail::completion<> done) {
  as_socket_core(core).start(connect_request(remote), std::move(done));
}

void socket::start_accept(detail::operation_owner& core, detail::completion<socket> done) {
  as_socket_core(core).start(accept_request(), std::move(done));
}

void socket::start_transfer(detail::operation_owner& core, std::span<const std::byte> data, std::span<std::byte> buffer,
                            detail::completion<> done) {
  as_socket_core(core).start(transfer_request(data, buffer), std::move(done));
}

void socket::start_wait(detail::operation_owner& core, wait_type direction, detail::completion<> done) {
  as_socket_core(core).start(wait_request(direction), std::move(done));
}

void socket::connect(const address& remote) { run_blocking<void>(owner(), connect_request(remote)); }

socket socket::accept() { return run_blocking<socket>(owner(), accept_request()); }

void socket::send_recv(std::span<const std::byte> data, std::span<std::byte> buffer) {
  run_blocking<void>(owner(), transfer_request(data, buffer));
}

void socket::wait(wait_type direction) { run_blocking<void>(owner(), wait_request(direction)); }

bool socket::progress_send(std::span<const std::byte> data, std::size_t& offset) {
  socket_operation rest = transfer_request(bytes_from(data, offset), {});
  core().step(rest);
  offset = data.size() - rest.outgoing.size();
  return offset == data.size();
}

bool socket::progress_recv(std::span<std::byte> buffer, std::size_t& offset) {
  socket_operation rest = transfer_request({}, bytes_from(buffer, offset));
  core().step(rest);
  offset = buffer.size() - rest.incoming.size();
  return offset == buffer.size();
}

socket::recv_status socket::try_recv(std::span<std::byte> buffer, std::size_t& offset) {
  try {
    return progress_recv(buffer, offset) ? recv_status::complete : recv_status::pending;
  } catch (const error& thrown) {
    if (thrown.code() != errc::connection_ended) throw;
    return recv_status::peer_closed;
  }
}

}  // namespace rondo
