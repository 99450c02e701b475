#include "collectives/session/completion_queue.hpp"

#include <boost/test/unit_test.hpp>

#include <functional>
#include <thread>

BOOST_AUTO_TEST_SUITE(completion_queue_test)

using namespace rondo::detail;

struct listener final : receiver<void> {
  explicit listener(std::function<void()> told) : on_complete(std::move(told)) {}
  void complete(outcome /*result*/, unit /*value*/) noexcept override { on_complete(); }
  void abandon() noexcept override {}
  std::function<void()> on_complete;
};

BOOST_AUTO_TEST_CASE(a_call_that_another_thread_ends_meanwhile_is_completed_after_the_earlier_one) {
  completion_queue queue;
  std::vector<int> order;
  listener second([&] { order.push_back(2); });
  listener first([&] {
    std::thread([&] {
      queue.push(completion<>(&second));
      queue.flush();
    }).join();
    BOOST_TEST(!queue.is_idle());
    order.push_back(1);
  });
  queue.push(completion<>(&first));
  queue.flush();
  BOOST_TEST(order == (std::vector{1, 2}));
  BOOST_TEST(queue.is_idle());
}

BOOST_AUTO_TEST_SUITE_END()
