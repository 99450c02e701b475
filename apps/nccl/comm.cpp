#include "apps/nccl/comm.hpp"

#include "apps/nccl/log.hpp"
#include "apps/nccl/status.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>

#include <algorithm>

namespace rondo::nccl {
namespace {

namespace asio = boost::asio;

constexpr auto brief_goodbye = std::chrono::milliseconds(100);
constexpr std::string_view revoked = "revoked";

failure diagnosis_of(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const error& trouble) {
    return trouble.failure();
  } catch (const std::exception& trouble) {
    return {errc::system_call_failed, trouble.what()};
  }
}

}  // namespace

void await_goodbye(future<void> goodbye, log_level of_failure) {
  try {
    if (goodbye.valid()) goodbye.get();
  } catch (const error& trouble) {
    log(of_failure, trouble.what());
  }
}

void comm::form(formation way, const std::shared_ptr<comm>& parent) {
  const std::shared_ptr<shared_context> loop = loop_.lock();
  if (parent) {
    const std::lock_guard lock(parent->mutex_);
    // An abort that came just now has not seen this child. Dropping `way` ends what it has begun on the parent.
    if (parent->is_gone_) refuse("the communicator has been " + parent->ending_);
    std::erase_if(parent->children_, [](const auto& child) { return child.expired(); });
    parent->children_.push_back(weak_from_this());
  }
  const std::lock_guard lock(mutex_);
  if (phase_ != phase::planned) return;
  auto spawn = [self = shared_from_this(), way = std::move(way)](const auto& executor) mutable {
    auto done = [self](std::exception_ptr thrown, membership result) { self->conclude(thrown, std::move(result)); };
    asio::co_spawn(executor, settle_in(std::move(way), self->settings.options),
                   asio::bind_cancellation_slot(self->cancel_forming_.slot(), std::move(done)));
  };
  // Posting under the lock puts any cancellation behind this.
  if (!loop || !loop->post(std::move(spawn))) refuse("the process is exiting");
  phase_ = phase::forming;
}

void comm::conclude(std::exception_ptr thrown, membership result) {
  if (result.core.size() != 0) {
    log(log_level::info, fmt::format("rank {} of {}, on device {}: init complete", result.core.rank(),
                                     result.core.size(), settings.device));
  }
  const std::lock_guard lock(mutex_);
  if (phase_ == phase::settled) return;  // It was given up, and dropping the result tells the other ranks.
  if (thrown) forming_failure_ = diagnosis_of(thrown);
  membership_ = std::move(result);
  phase_ = phase::settled;
  settled_.notify_all();
}

void comm::give_up_forming() {
  const std::shared_ptr<shared_context> loop = loop_.lock();
  const std::lock_guard lock(mutex_);
  const phase was = std::exchange(phase_, phase::settled);
  if (was == phase::settled) return;
  forming_failure_ = {errc::aborted, "the communicator was given up before it had formed"};
  settled_.notify_all();
  if (loop && was == phase::forming)
    loop->post([self = shared_from_this()](auto) { self->cancel_forming_.emit(asio::cancellation_type::terminal); });
}

bool comm::is_forming() const {
  const std::lock_guard lock(mutex_);
  return phase_ != phase::settled;
}

membership& comm::formed() {
  std::unique_lock lock(mutex_);
  if (phase_ == phase::planned) refuse("the communicator cannot be used until the group that makes it has ended");
  settled_.wait(lock, [this] { return phase_ == phase::settled; });
  if (forming_failure_) throw error(*forming_failure_);
  return membership_;
}

communicator& comm::usable() {
  communicator& core = formed().core;
  const std::lock_guard lock(mutex_);
  if (!ending_.empty()) refuse("the communicator has been " + ending_);
  return core;
}

bool comm::poll() {
  std::unique_lock lock(mutex_);
  if (phase_ != phase::settled) return true;
  if (forming_failure_) throw error(*forming_failure_);
  const std::vector<std::weak_ptr<comm>> children = children_;
  const bool is_revoked = is_revoked_;
  lock.unlock();
  for (const auto& each : children) {
    if (const auto child = each.lock(); child && child->is_forming()) return true;
  }
  if (const std::optional<failure> why = membership_.core.failure(); why && !is_revoked) throw error(*why);
  return false;
}

bool comm::is_revoked() const {
  const std::lock_guard lock(mutex_);
  return is_revoked_;
}

std::shared_ptr<void> comm::occupy() {
  ++calls_at_work_;
  return {this, [self = shared_from_this()](void*) { --self->calls_at_work_; }};
}

void comm::finalize() {
  if (const std::optional<failure> why = usable().failure()) throw error(*why);
  if (future<void> closed = start_closing(); closed.valid()) closed.get();
}

future<void> comm::start_closing() {
  const std::lock_guard lock(mutex_);
  if (!ending_.empty() || !membership_.core.is_open()) return {};
  ending_ = "finalized";
  return membership_.core.async_close();
}

future<void> comm::start_leaving(std::string_view action, call_options goodbye) {
  give_up_forming();
  std::unique_lock lock(mutex_);
  ending_ = action;
  is_gone_ = is_gone_ || action != revoked;
  const std::vector<std::weak_ptr<comm>> children = std::exchange(children_, {});
  const bool is_idle = calls_at_work_ == 0;
  lock.unlock();
  for (const auto& each : children) {
    if (const auto child = each.lock()) child->give_up_forming();
  }

  // Many programs end with an abort. A goodbye lets slower ranks finish, and still fails those that need this one.
  communicator& core = membership_.core;
  if (is_idle && core.is_open()) return core.async_close(goodbye);
  core.abort(fmt::format("the communicator was {}", action));
  return {};
}

void comm::stop(std::string_view action) {
  await_goodbye(start_leaving(action, {.deadline = std::chrono::steady_clock::now() + brief_goodbye}), log_level::info);
  membership_.core.abort(fmt::format("the communicator was {}", action));
}

void comm::revoke() {
  formed();
  {
    const std::lock_guard lock(mutex_);
    is_revoked_ = true;
  }
  stop(revoked);
}

}  // namespace rondo::nccl
