#include "net/socket/listener.hpp"

#include "net/address/native.hpp"
#include "runtime/errors/raise.hpp"

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <limits>

namespace rondo::detail {
namespace {

// A flood of strangers must not keep other handlers off the thread.
constexpr int listener_events_a_turn = 16;

bool is_shortage(int problem) {
  return problem == EMFILE || problem == ENFILE || problem == ENOBUFS || problem == ENOMEM;
}

}  // namespace

listener::listener(state_tracker& state, const handshake_terms& terms, const address& where)
    : state_(state), terms_(terms), door_(open_stream(where)) {
  const std::string action = "listening on " + where.to_string();
  allow_address_reuse(door_.get());
  // The kernel cuts the backlog down to the most that it allows.
  if (::bind(door_.get(), where.data(), where.size()) != 0 ||
      ::listen(door_.get(), std::numeric_limits<int>::max()) != 0) {
    if (errno == EADDRINUSE && where.family() != address_family::local && where.port() == 0)
      raise(errc::limit_reached, "{}: {}", action, port_shortage);
    raise_system(action);
  }
  events_ = descriptor::open([] { return ::epoll_create1(EPOLL_CLOEXEC); });
  if (!events_ || !watch(EPOLL_CTL_ADD, door_.get(), EPOLLIN, nullptr)) raise_system(action);
  state_.apply(socket_event::listen);
}

std::optional<listener::result> listener::advance(time_point now) {
  if (paused_until_ && now >= *paused_until_) pause_until(std::nullopt);
  for (int turn = 0; turn < listener_events_a_turn; ++turn) {
    epoll_event event{};
    const int count = uninterrupted([&] { return ::epoll_wait(events_.get(), &event, 1, 0); });
    if (count < 0) raise_system("waiting for connections");
    if (count == 0) break;
    auto* const caller = static_cast<visitor*>(event.data.ptr);
    if (std::optional<result> ended = caller ? greet(*caller) : admit(now)) return ended;
  }
  return std::nullopt;
}

interest listener::awaited() const noexcept {
  return {.number = events_.get(), .readable = true, .until = paused_until_.value_or(never)};
}

std::optional<listener::result> listener::admit(time_point now) {
  if (visitors_.size() == max_visitors && !make_room(now)) {
    pause_until(visitors_.front().arrived + patience);
    return std::nullopt;
  }

  sockaddr_storage native{};
  socklen_t size = sizeof native;
  descriptor stream = descriptor::open([&] {
    return ::accept4(door_.get(), reinterpret_cast<sockaddr*>(&native), &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
  });
  if (const int problem = errno; !stream) {
    if (problem == EINVAL || problem == EBADF || problem == ENOTSOCK) raise_system("accepting a connection", problem);
    // Any other error belongs to a connection that is already gone.
    if (!is_shortage(problem) || evict_silent()) return std::nullopt;
    pause_until(now + shortage_pause);
    return system_failure("accepting a connection", problem);
  }

  if (visitors_.empty()) state_.apply(socket_event::arrive);
  visitors_.push_back({std::move(stream), from_native(native, size), {handshake::role::listener, terms_}, now});
  visitor& caller = visitors_.back();
  // The handshake always fits into a new socket's buffer, so only input is ever waited for.
  if (watch(EPOLL_CTL_ADD, caller.stream.get(), EPOLLIN, &caller)) return greet(caller);
  failure unwatched = system_failure("watching a new connection");
  dismiss(caller);
  return unwatched;
}

std::optional<listener::result> listener::greet(visitor& caller) {
  const bool broke = exchange_handshake(caller.stream, caller.greeting) != 0;
  const handshake::verdict verdict = caller.greeting.result();
  if ((verdict == handshake::verdict::pending || caller.stream.is_shaking_hands()) && !broke) return std::nullopt;

  if (verdict == handshake::verdict::agreed && !broke && caller.greeting.to_send().empty()) {
    connection made{.remote = caller.remote, .peer_type = caller.greeting.peer_type()};
    made.stream = dismiss(caller);
    return made;
  }
  std::optional<result> ended;
  if (verdict == handshake::verdict::rejected) ended = caller.greeting.diagnose(caller.remote.to_string());
  dismiss(caller);
  return ended;
}

bool listener::make_room(time_point now) {
  if (std::cmp_greater(std::ranges::count_if(visitors_, &visitor::is_silent), tolerated_silent) && evict_silent()) {
    return true;
  }
  if (now < visitors_.front().arrived + patience) return false;
  dismiss(visitors_.front());
  return true;
}

bool listener::evict_silent() {
  const auto oldest = std::ranges::find_if(visitors_, [](const visitor& caller) {
    return caller.is_silent() && !is_signalled(caller.stream.get(), POLLIN);
  });
  if (oldest == visitors_.end()) return false;
  dismiss(*oldest);
  return true;
}

byte_stream listener::dismiss(visitor& caller) {
  watch(EPOLL_CTL_DEL, caller.stream.get(), 0, nullptr);
  byte_stream stream = std::move(caller.stream);
  visitors_.erase(std::ranges::find(visitors_, &caller, [](visitor& each) { return &each; }));
  if (visitors_.empty()) state_.apply(socket_event::settle);
  if (paused_until_) pause_until(std::nullopt);
  return stream;
}

void listener::pause_until(std::optional<time_point> end) {
  paused_until_ = end;
  if (!watch(EPOLL_CTL_MOD, door_.get(), end ? 0U : EPOLLIN, nullptr)) raise_system("watching a listening socket");
}

bool listener::watch(int operation, int number, std::uint32_t events, visitor* caller) noexcept {
  epoll_event request{.events = events, .data = {.ptr = caller}};
  return ::epoll_ctl(events_.get(), operation, number, &request) == 0;
}

}  // namespace rondo::detail
