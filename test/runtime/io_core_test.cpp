#include "runtime/async/io_core.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/test/unit_test.hpp>

#include <optional>

BOOST_AUTO_TEST_SUITE(io_core_test)

// A core may have to wait for another thread that is still using the reactor.
BOOST_AUTO_TEST_CASE(cores_shut_down_before_a_reactor_that_was_first_used_after_them) {
  struct witness final : rondo::detail::io_core {
    explicit witness(boost::asio::any_io_executor executor) : io_core(std::move(executor)) {}
    void cancel(const void* /*id*/, rondo::detail::cancel_reason /*reason*/) noexcept override {}
    void shutdown() noexcept override {
      saw_the_reactor = !held_by_reactor.expired();
      timer.reset();
    }

    std::optional<boost::asio::steady_timer> timer;
    std::weak_ptr<int> held_by_reactor;
    bool saw_the_reactor = false;
  };
  std::shared_ptr<witness> core;
  {
    boost::asio::io_context io;
    core = rondo::detail::io_core::make<witness>(io.get_executor());
    auto token = std::make_shared<int>();
    core->held_by_reactor = token;
    core->timer.emplace(io, std::chrono::hours(1)).async_wait([token = std::move(token)](auto) {});
  }
  BOOST_TEST(core->saw_the_reactor);
  BOOST_TEST(core->held_by_reactor.expired());
}

BOOST_AUTO_TEST_SUITE_END()
