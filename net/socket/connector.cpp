#include "net/socket/connector.hpp"

#include "runtime/errors/raise.hpp"

#include <netinet/in.h>
#include <poll.h>

#include <algorithm>
#include <system_error>

namespace rondo::detail {
namespace {

// Nobody listens yet, or the listener has no room. A Unix socket says so with ENOENT and EAGAIN.
bool counts_as_refused(int problem) {
  return problem == ECONNREFUSED || problem == ECONNRESET || problem == ECONNABORTED || problem == EPIPE ||
         problem == ENOENT || problem == EAGAIN;
}

// The host is not up yet, or this one has no route or source address for it yet.
bool counts_as_timed_out(int problem) {
  return problem == ETIMEDOUT || problem == EHOSTUNREACH || problem == EHOSTDOWN || problem == ENETUNREACH ||
         problem == ENETDOWN || problem == EADDRNOTAVAIL;
}

// A socket that draws the very port that it dials is connected to itself, which means that nobody listens.
// It is made to close with a reset, so that it does not hold that port in TIME_WAIT.
bool undo_self_connection(int number) {
  if (local_address_of(number) != peer_address_of(number)) return false;
  reset_on_close(number);
  return true;
}

// The port is drawn only by the connect, which can share one among connections to different places.
bool leave_from(int number, const address& source) {
  if (source.empty()) return true;
  const int on = 1;
  ::setsockopt(number, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on);
  return ::bind(number, source.data(), source.size()) == 0;
}

}  // namespace

connector::connector(state_tracker& state, const socket_options& settings, const handshake_terms& terms,
                     const address& remote, time_point now)
    : state_(state),
      settings_(settings),
      terms_(terms),
      remote_(remote),
      deadline_(later_by(now, settings.timeout)),
      next_attempt_(now),
      backoff_(std::min(settings.initial_backoff, settings.max_backoff)) {
  state_.apply(socket_event::connect);
}

std::optional<connection> connector::advance(time_point now) {
  if (state_.get() == socket_state::connecting && now >= next_attempt_ && now < deadline_) dial(now);
  if (state_.get() == socket_state::connect_polling) check_answer(now);
  if (state_.get() == socket_state::connected) {
    if (std::optional<connection> made = greet(now)) return made;
  }
  if (now >= deadline_) raise_deadline();
  return std::nullopt;
}

interest connector::awaited() const noexcept {
  if (state_.get() == socket_state::connecting) return {.until = std::min(next_attempt_, deadline_)};
  const bool sends = !greeting_ || !greeting_->to_send().empty();
  return {stream_.get(), !sends, sends, deadline_};
}

void connector::dial(time_point now) {
  stream_ = open_stream(remote_);
  allow_address_reuse(stream_.get());  // The port that it draws may be one that a listener is about to ask for.
  state_.apply(socket_event::dial);
  if (!leave_from(stream_.get(), settings_.source)) return retry_after(errno, now);
  if (::connect(stream_.get(), remote_.data(), remote_.size()) != 0 && errno != EINPROGRESS && errno != EINTR) {
    retry_after(errno, now);
  }
}

void connector::check_answer(time_point now) {
  if (!is_signalled(stream_.get(), POLLOUT)) return;
  int problem = 0;
  socklen_t size = sizeof problem;
  if (::getsockopt(stream_.get(), SOL_SOCKET, SO_ERROR, &problem, &size) != 0) problem = errno;
  if (problem == 0 && undo_self_connection(stream_.get())) problem = ECONNREFUSED;
  if (problem != 0) {
    retry_after(problem, now);
    return;
  }
  state_.apply(socket_event::answer);
  greeting_.emplace(handshake::role::connector, terms_);
}

std::optional<connection> connector::greet(time_point now) {
  if (const int problem = exchange_handshake(stream_, *greeting_)) {
    retry_after(problem, now);
    return std::nullopt;
  }
  if (greeting_->result() == handshake::verdict::pending || stream_.is_shaking_hands()) return std::nullopt;
  if (greeting_->result() != handshake::verdict::agreed) throw error(greeting_->diagnose(remote_.to_string()));
  state_.apply(socket_event::agree);
  return connection{std::move(stream_), remote_, greeting_->peer_type()};
}

void connector::retry_after(int problem, time_point now) {
  const bool refused = counts_as_refused(problem);
  if (!refused && !counts_as_timed_out(problem)) raise_transfer("connecting to " + remote_.to_string(), problem);

  const bool ended = refused && (state_.get() == socket_state::connected || problem == ECONNRESET);
  last_problem_ = ended ? "the connection ended during the handshake, as it does if the listener has another magic"
                        : std::generic_category().message(problem);
  if (problem == EADDRNOTAVAIL) last_problem_ += fmt::format(" (the source address is gone, or {})", port_shortage);
  if (refused ? ++refusals_ > settings_.refused_retries : ++time_outs_ > settings_.timed_out_retries) {
    const errc refusal = ended ? errc::connection_ended : errc::connection_refused;
    raise(refused ? refusal : errc::unreachable, "connecting to {}: {} (attempts: {} refused, {} timed out)",
          remote_.to_string(), last_problem_, refusals_, time_outs_);
  }

  stream_ = {};
  greeting_.reset();
  next_attempt_ = later_by(now, backoff_);
  backoff_ = backoff_ > settings_.max_backoff / 2 ? settings_.max_backoff : 2 * backoff_;
  state_.apply(socket_event::retry);
}

void connector::raise_deadline() const {
  std::string_view reason = last_problem_;
  if (state_.get() == socket_state::connected) reason = "the host took the connection, but the handshake got no answer";
  raise(errc::timed_out, "connecting to {} took more than {} ms: {} (attempts: {} refused, {} timed out)",
        remote_.to_string(), settings_.timeout.count(), reason.empty() ? "no answer" : reason, refusals_, time_outs_);
}

}  // namespace rondo::detail
