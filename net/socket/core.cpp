#include "net/socket/core.hpp"

#include "net/socket/take_stream.hpp"
#include "runtime/errors/raise.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <climits>

namespace rondo::detail {
namespace {

void sleep_in_poll(const interest& wanted, int bell) {
  const auto events = static_cast<short>((wanted.readable ? POLLIN : 0) | (wanted.writable ? POLLOUT : 0));
  std::array<pollfd, 2> requests{{{.fd = wanted.number, .events = events}, {.fd = bell, .events = POLLIN}}};
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(wanted.until - clock::now());
  ::poll(requests.data(), requests.size(), static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT_MAX)));
  if (eventfd_t rings = 0; requests[1].revents != 0) ::eventfd_read(bell, &rings);
}

}  // namespace

/// Holds the lock. Leaving it advances the operations, and after unlocking completes those that ended.
class socket_core::section {
 public:
  explicit section(socket_core& core) : core_(core.shared_from_this()), lock_(core.mutex_) {}
  section(const section&) = delete;
  section& operator=(const section&) = delete;

  ~section() {
    core_->advance_all();
    queue ended = std::exchange(core_->ended_, {});
    if (!ended.empty()) {
      for (const int bell : core_->sleepers_) ::eventfd_write(bell, 1);
    }
    lock_.unlock();
    for (entry& each : ended) core_->complete(each);
  }

 private:
  std::shared_ptr<socket_core> core_;  // A completion may let another thread destroy the socket.
  std::unique_lock<std::mutex> lock_;
};

socket socket_core::make_socket(const asio::any_io_executor& executor, socket_options settings, std::uint32_t version,
                                connection made) {
  const auto core = make<socket_core>(executor, std::move(settings), version);
  if (made.stream) core->with_machine([&](socket_machine& machine) { machine.adopt(std::move(made)); });
  if (const std::optional<abort_flag>& flag = core->machine_.settings().abort_flag) {
    core->on_abort_.emplace(flag->token(), [weak = std::weak_ptr(core)] {
      if (const auto target = weak.lock()) target->abort();
    });
  }
  socket result;
  result.core_ = core;
  return result;
}

socket_core::socket_core(asio::any_io_executor executor, socket_options settings, std::uint32_t version)
    : io_core(std::move(executor)), machine_(std::move(settings), version) {}

void socket_core::start(socket_operation operation, any_completion done, driver by) {
  const section locked(*this);
  try {
    if (by == driver::reactor && !get_executor()) raise(errc::broken_promise, "the socket has no io_context");
    operation.begin(machine_);
  } catch (...) {
    operation.problem = current_failure();
  }
  queue& destination = operation.problem ? ended_ : waiting_;
  destination.push_back({std::move(operation), std::move(done), by});
}

void socket_core::drive(const void* id) {
  descriptor bell;
  for (;;) {
    interest wanted;
    {
      const std::lock_guard lock(mutex_);
      if (find(id) == waiting_.end()) return;
      if (!bell) bell = descriptor::open([] { return ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); });
      if (!bell) raise_system("preparing to wait for a socket");
      sleepers_.push_back(bell.get());
      wanted = awaited();
    }
    sleep_in_poll(wanted, bell.get());
    const section locked(*this);
    std::erase(sleepers_, bell.get());
  }
}

void socket_core::step(socket_operation& operation) {
  const section locked(*this);
  operation.begin(machine_);
  try {
    operation.advance(machine_, needed());
  } catch (...) {
    fail(current_failure());
    throw;
  }
}

byte_stream socket_core::release() {
  const std::lock_guard lock(mutex_);
  if (!waiting_.empty()) raise(errc::invalid_state, "a socket cannot release its descriptor during an operation");
  if (watch_) watch_->forget_descriptor();
  return machine_.release();
}

byte_stream take_stream(socket connection) { return socket_core::of(connection).release(); }

void socket_core::close() noexcept {
  const section locked(*this);
  end_all({errc::closed, "the socket was closed"});
  machine_.close();
}

void socket_core::cancel(const void* id, cancel_reason /*reason*/) noexcept {
  const section locked(*this);
  const auto found = find(id);
  if (found == waiting_.end()) return;
  const failure diagnosis = make_failure(errc::cancelled, "{} was cancelled", found->operation.describe(machine_));
  if (found->operation.can_be_withdrawn()) {
    found->operation.problem = diagnosis;
    ended_.splice(ended_.end(), waiting_, found);
  } else {
    fail(diagnosis);
  }
}

void socket_core::shutdown() noexcept {
  queue abandoned;
  const section locked(*this);
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    if (const auto each = next++; each->by == driver::reactor) abandoned.splice(abandoned.end(), waiting_, each);
  }
  fail({errc::broken_promise, "the socket's io_context was destroyed"});
}

void socket_core::advance_all() noexcept {
  try {
    directions taken;
    for (auto next = waiting_.begin(); next != waiting_.end();) {
      const auto each = next++;
      // A retry closes the descriptor.
      if (each->operation.what == socket_operation::kind::connect && watch_) watch_->forget_descriptor();
      if (each->operation.advance(machine_, taken)) {
        ended_.splice(ended_.end(), waiting_, each);
      } else {
        taken = taken | each->operation.needs();
      }
    }
    arm_reactor();
  } catch (...) {
    fail(current_failure());
  }
}

void socket_core::arm_reactor() {
  if (std::ranges::find(waiting_, driver::reactor, &entry::by) == waiting_.end()) {
    if (watch_) watch_->disarm();
    return;
  }
  if (!watch_) watch_.emplace(get_executor());
  watch_->arm(awaited(), [self = shared_from_this()](reactor_watch::ticket issued) { self->wake(issued); });
}

void socket_core::wake(reactor_watch::ticket issued) {
  if (const std::lock_guard lock(mutex_); !watch_ || !watch_->redeem(issued)) return;
  const section advancing(*this);
}

void socket_core::abort() noexcept {
  const section locked(*this);
  fail({errc::aborted, "the socket's abort flag was set"});
}

void socket_core::fail(const failure& diagnosis) {
  end_all(diagnosis);
  machine_.fail(diagnosis);
}

void socket_core::end_all(const failure& diagnosis) {
  watch_.reset();
  for (entry& each : waiting_) each.operation.problem = diagnosis;
  ended_.splice(ended_.end(), waiting_);
}

void socket_core::complete(entry& ended) noexcept {
  socket_operation& operation = ended.operation;
  if (auto* const done = std::get_if<completion<socket>>(&ended.done); done && !operation.problem) {
    try {
      done->succeed(
          make_socket(get_executor(), machine_.settings(), machine_.version(), std::move(operation.accepted)));
      return;
    } catch (...) {
      operation.problem = current_failure();
    }
  }
  std::visit([&](auto& done) { operation.problem ? done.fail(*operation.problem) : done.succeed(); }, ended.done);
}

const void* socket_core::entry::id() const noexcept {
  return std::visit([](const auto& promise) { return promise.id(); }, done);
}

socket_core::queue::iterator socket_core::find(const void* id) noexcept {
  return std::ranges::find(waiting_, id, &entry::id);
}

directions socket_core::needed() const noexcept {
  directions all;
  for (const entry& each : waiting_) all = all | each.operation.needs();
  return all;
}

interest socket_core::awaited() const noexcept {
  const directions all = needed();
  return machine_.awaited(all.in, all.out);
}

}  // namespace rondo::detail
