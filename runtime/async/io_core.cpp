#include "runtime/async/io_core.hpp"

#include "runtime/async/weak_list.hpp"

#include <boost/asio/posix/stream_descriptor.hpp>

namespace rondo::detail {

/// The cores of one context.
class io_core::registry final : public asio::execution_context::service {
 public:
  static inline asio::execution_context::id id;

  explicit registry(asio::execution_context& home) : service(home) {}

  static registry& of(const asio::any_io_executor& executor) {
    asio::execution_context& home = asio::query(executor, asio::execution::context);
    // Services shut down newest first. The reactor must be the older, since a core's shutdown waits for any other
    // thread that is still closing descriptors in it.
    if (!asio::has_service<registry>(home)) const asio::posix::stream_descriptor starts_reactor(executor);
    return asio::use_service<registry>(home);
  }

  weak_list<io_core> cores;
  std::weak_ptr<event_loop> loop;

 private:
  void shutdown() override {
    // Destroying one core's handlers may make another core.
    for (auto left = cores.take_all(); !left.empty(); left = cores.take_all()) {
      for (const std::weak_ptr<io_core>& weak : left) {
        const std::shared_ptr<io_core> core = weak.lock();
        if (!core) continue;
        core->shutdown();
        const std::lock_guard unpinned(core->mutex_);
        core->executor_ = nullptr;
      }
    }
  }
};

io_core::io_core(asio::any_io_executor executor, logger log) : executor_(std::move(executor)), log_(std::move(log)) {}

void io_core::enrol(const std::shared_ptr<io_core>& core) {
  if (!core->executor_) return;
  registry& home = registry::of(core->executor_);
  core->loop_ = home.loop.lock();
  home.cores.add(core);
}

void io_core::announce(const asio::any_io_executor& executor, std::weak_ptr<event_loop> loop) {
  registry::of(executor).loop = std::move(loop);
}

asio::any_io_executor io_core::get_executor() const {
  const std::shared_lock in_use = pin_context();
  return executor_;
}

}  // namespace rondo::detail
