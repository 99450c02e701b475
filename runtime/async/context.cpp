#include <rondo/context.hpp>

#include "runtime/async/context_access.hpp"
#include "runtime/async/event_loop.hpp"

namespace rondo {

context::context(log_sink sink) : loop_(detail::event_loop::start({"rondo", log_level::warn, sink})) {}

context::~context() { loop_->end(); }

context::executor_type context::get_executor() const { return loop_->get_executor(); }

bool detail::context_access::wait_until(context& home, std::chrono::steady_clock::time_point deadline,
                                        const std::function<bool()>& done) {
  // Another thread may destroy the context meanwhile.
  const std::shared_ptr<detail::event_loop> loop = home.loop_;
  return loop->wait_until(deadline, done);
}

}  // namespace rondo
