#include "apps/nccl/shared_context.hpp"

#include "apps/nccl/log.hpp"
#include "runtime/os/per_process.hpp"

namespace rondo::nccl {

std::shared_ptr<shared_context> shared_context::get() {
  struct latest {
    std::mutex mutex;
    std::weak_ptr<shared_context> made;
  };
  auto& current = detail::per_process<latest>();
  const std::lock_guard lock(current.mutex);
  std::shared_ptr<shared_context> found = current.made.lock();
  if (!found) current.made = found = std::make_shared<shared_context>();
  return found;
}

shared_context::shared_context() : context_(std::make_unique<context>(&nccl::log)) {}

void shared_context::end() {
  std::unique_ptr<context> ended;  // Destroyed after the lock, which its handlers may want.
  const std::lock_guard lock(mutex_);
  ended = std::move(context_);
}

}  // namespace rondo::nccl
