#include "collectives/session/coroutine_operation.hpp"

#include <rondo/join.hpp>

#include <boost/asio/post.hpp>

namespace rondo::detail {

std::shared_ptr<operation_owner> coroutine_operation::make_on(const asio::any_io_executor& executor, logger log) {
  if (!executor) raise(errc::invalid_state, "there is no executor to run on");
  return make<coroutine_operation>(executor, std::move(log));
}

std::shared_ptr<operation_owner> make_join(const asio::any_io_executor& executor, const options& settings) {
  return coroutine_operation::make_on(executor, logger(settings));
}

void coroutine_operation::start(const asio::any_io_executor& strand, asio::awaitable<void> body, limits bounds) {
  const auto coroutines = std::make_shared<task_group>(strand);
  const std::lock_guard lock(mutex_);
  coroutines_ = coroutines;
  asio::post(strand,
             [self = shared_from_this(), coroutines, body = std::move(body), bounds = std::move(bounds)]() mutable {
               coroutines->spawn(enforce(self, std::move(bounds)));
               coroutines->spawn(std::move(body));
             });
}

asio::awaitable<void> coroutine_operation::enforce(std::shared_ptr<coroutine_operation> self, limits bounds) {
  const std::stop_callback on_flag(bounds.flag ? bounds.flag->token() : std::stop_token(),
                                   [&self] { self->interrupt({errc::aborted, "the abort flag was set"}); });
  co_await sleep_until(bounds.deadline);
  self->interrupt(bounds.overdue());
}

void coroutine_operation::interrupt(failure why) {
  std::unique_lock lock(mutex_);
  if (interruption_ || !coroutines_) return;
  interruption_ = std::move(why);
  const std::shared_ptr<task_group> coroutines = coroutines_;
  lock.unlock();
  asio::post(coroutines->strand(), [coroutines] { coroutines->cancel(); });
}

std::optional<failure> coroutine_operation::conclude() {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<task_group> coroutines = std::move(coroutines_);
  std::optional<failure> why = interruption_;
  lock.unlock();
  coroutines->cancel();
  return why;
}

void coroutine_operation::cancel(const void* /*id*/, cancel_reason /*reason*/) noexcept {
  interrupt({errc::cancelled, "it was cancelled"});
}

void coroutine_operation::shutdown() noexcept {
  const std::lock_guard lock(mutex_);
  coroutines_.reset();
}

}  // namespace rondo::detail
