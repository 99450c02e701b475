#pragma once

#include <rondo/detail/launch.hpp>

#include "runtime/async/io_core.hpp"

#include <deque>

namespace rondo::test {

/// An I/O object whose operations finish when the test says so.
struct desk final : detail::io_core {
  explicit desk(boost::asio::any_io_executor executor, detail::logger log = {})
      : io_core(std::move(executor), std::move(log)) {}

  template <class Token = as_future_t>
  static auto ask(const std::shared_ptr<desk>& self, Token&& token = {}) {
    return detail::launch<int>(self, std::forward<Token>(token), [](desk& at, detail::completion<int> promise) {
      at.waiting.push_back(std::move(promise));
    });
  }

  void cancel(const void* id, detail::cancel_reason reason) noexcept override {
    for (detail::completion<int>& promise : waiting) {
      if (promise.id() != id) continue;
      cancellations.push_back(reason);
      promise.fail({errc::cancelled, "cancelled at the desk"});
    }
  }
  void shutdown() noexcept override { std::exchange(waiting, {}).clear(); }

  std::deque<detail::completion<int>> waiting;
  std::vector<detail::cancel_reason> cancellations;
};

}  // namespace rondo::test
