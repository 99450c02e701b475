#pragma once

#include <rondo/detail/build_check.hpp>
#include <rondo/options.hpp>

#include <boost/asio/io_context.hpp>

#include <memory>

namespace rondo {

namespace detail {
class event_loop;
struct context_access;
}  // namespace detail

/// An `io_context` that runs itself, for programs that have none of their own, or that would rather block.
///
/// A thread that waits for a `future` runs the handlers meanwhile, which saves handing each operation to another thread
/// and back. While nobody waits, a thread of the context's own runs them; it takes no signals. Handlers never run at
/// the same time. What one throws is logged, and the context goes on.
///
/// Any thread may use it. A forked child may destroy its copy, and gets `invalid_state` for any other use.
class context {
 public:
  /// That of an `io_context`.
  using executor_type = boost::asio::io_context::executor_type;

  /// `sink` is told what handlers throw, in place of standard error.
  explicit context(log_sink sink = {});
  context(const context&) = delete;
  context& operator=(const context&) = delete;
  /// As for an `io_context`: aborts the communicators that are still open, destroys handlers uncalled, and fails
  /// futures with `broken_promise`. Called from a handler, it returns at once, and does this when the handler ends.
  ~context();

  /// The executor to join on.
  executor_type get_executor() const;

 private:
  friend detail::context_access;

  std::shared_ptr<detail::event_loop> loop_;
};

}  // namespace rondo
