#include "net/mesh/mesh.hpp"

#include "test/support/local_job.hpp"

#include <boost/test/unit_test.hpp>

BOOST_AUTO_TEST_SUITE(mesh_test)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::detail;
using namespace rondo::test;
using namespace std::chrono_literals;

// One of two ranks on loopback, which take each other for other hosts.
struct rank final : mesh::client, std::enable_shared_from_this<rank> {
  explicit rank(const asio::any_io_executor& strand) : resources(test_options(transport::tcp)) {
    resources.board = std::make_shared<switchboard>(strand, strand, test_options(transport::tcp));
    resources.board->listen(address::loopback(address_family::ipv4), {});
  }

  void start(int number, roster job) {
    ++job.members[1 - number].host_key;
    const message_limits limits{max_message_size, max_message_size, 0, {false, false}};
    links = std::make_shared<mesh>(resources.board, std::make_shared<const roster>(std::move(job)), number,
                                   transports(resources, limits));
    links->start(shared_from_this());
  }

  void link_opened(link_id /*id*/, std::unique_ptr<detail::link> opened, std::string /*reason*/,
                   std::optional<std::uint32_t> its_generation) override {
    generation = its_generation.value_or(0);
    carrier = std::move(opened);
  }
  void link_failed(link_id /*id*/, const failure& cause) override { BOOST_FAIL(cause.message); }
  void redial_failed(const redial& /*wish*/, const failure& cause) override { BOOST_FAIL(cause.message); }
  void stream_opened(link_id /*id*/, std::uint32_t /*generation*/, int /*number*/, byte_stream /*stream*/) override {}
  void better_route_found(link_id /*id*/) override {}
  void peer_failed(const failure& diagnosis) override { BOOST_FAIL(diagnosis.message); }
  void stopped() override {}

  rank_resources resources;
  std::shared_ptr<mesh> links;
  std::unique_ptr<detail::link> carrier;
  std::uint32_t generation = 0;
};

// Otherwise the caller would drop the old carrier just as a peer that is closing says goodbye on it.
BOOST_AUTO_TEST_CASE(a_new_carrier_is_handed_over_only_once_the_peer_has_spoken_on_it) {
  run_coroutine([]() -> asio::awaitable<void> {
    const auto caller = std::make_shared<rank>(co_await asio::this_coro::executor);
    const auto callee = std::make_shared<rank>(co_await asio::this_coro::executor);
    const roster job{100, {caller->resources.board->self(), callee->resources.board->self()}};
    caller->start(0, job);
    callee->start(1, job);

    caller->links->reopen({{1, lane::collective}, 2, 1min});
    while (!callee->carrier) co_await pause_for(1ms);
    co_await pause_for(50ms);
    BOOST_TEST(!caller->carrier);
    // Hanging up is not speaking, so the caller dials again.
    callee->carrier.reset();
    while (!callee->carrier && !caller->carrier) co_await pause_for(1ms);
    BOOST_REQUIRE(!caller->carrier);
    callee->carrier->try_send({}, {}, lending::forbidden);
    while (!caller->carrier) co_await pause_for(1ms);
    BOOST_TEST((caller->generation == 4 && callee->generation == 4));

    for (const auto& each : {caller, callee}) std::exchange(each->links, nullptr)->stop(nullptr);
  }());
}

BOOST_AUTO_TEST_SUITE_END()
