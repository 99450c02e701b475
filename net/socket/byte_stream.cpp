#include "net/socket/byte_stream.hpp"

#include "runtime/errors/raise.hpp"

namespace rondo::detail {
namespace {

moved_bytes keep_problem(moved_bytes moved, int& kept) noexcept {
  kept = moved.problem;
  return moved.count > 0 ? moved_bytes{moved.count} : moved;
}

}  // namespace

int byte_stream::encrypt(bool is_client, const hmac_digest& key) {
  if (!tls_) tls_ = std::make_unique<tls_session>(get(), is_client, key);
  return tls_->shake_hands();
}

moved_bytes byte_stream::send(std::span<const std::byte> first, std::span<const std::byte> second) noexcept {
  if (send_problem_ != 0) return {.problem = send_problem_};
  if (!tls_) return keep_problem(send_both(get(), first, second), send_problem_);
  moved_bytes moved = tls_->send(first, !second.empty());
  if (moved.count == first.size() && !second.empty()) {
    moved = tls_->send(second, false);
    moved.count += first.size();
  }
  return keep_problem(moved, send_problem_);
}

moved_bytes byte_stream::receive(std::span<std::byte> first, std::span<std::byte> second) noexcept {
  if (receive_problem_ != 0) return {.problem = receive_problem_};
  moved_bytes moved = tls_ ? tls_->receive(first) : recv_both(get(), first, second);
  // The kernel reports an error once, and a send may have taken it.
  if (moved.problem == EPIPE && send_problem_ != 0) moved.problem = send_problem_;
  return keep_problem(moved, receive_problem_);
}

void raise_transfer(std::string_view action, int problem) {
  if (problem == tls_session::altered)
    raise(errc::authentication_failed, "{}: a TLS record failed its check, so it was altered on the way", action);
  raise_system(action, problem);
}

}  // namespace rondo::detail
