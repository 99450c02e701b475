#include "collectives/session/node_setup.hpp"

#include <boost/test/unit_test.hpp>

BOOST_AUTO_TEST_SUITE(node_setup_test)

using namespace rondo;
using namespace rondo::detail;

BOOST_AUTO_TEST_CASE(links_are_priced_as_shared_memory_only_if_they_will_be_that) {
  const auto is_priced_as_shm = [](std::vector<transport> order) {
    return node_setup_for({.transports = std::move(order)}, {1, std::vector<member>(2)}, 0, {}).job.shared_memory;
  };
  BOOST_TEST(is_priced_as_shm({transport::shm}));
  BOOST_TEST(is_priced_as_shm({transport::shm, transport::tcp}));
  BOOST_TEST(!is_priced_as_shm({transport::tcp, transport::shm}));
  BOOST_TEST(!is_priced_as_shm({transport::ib}));
}

BOOST_AUTO_TEST_CASE(a_quota_is_short_if_it_has_less_than_a_core_for_each_rank_under_it) {
  const member limited{.machine = 1, .quota = {.group = 7, .millicores = 1500}};
  const member elsewhere{.machine = 2, .quota = limited.quota};
  const member unlimited{.machine = 1};
  BOOST_TEST(is_short_of_quota(std::array{limited, limited}, limited));
  BOOST_TEST(!is_short_of_quota(std::array{limited, elsewhere, unlimited}, limited));
  BOOST_TEST(!is_short_of_quota(std::array{unlimited, unlimited}, unlimited));
}

BOOST_AUTO_TEST_SUITE_END()
