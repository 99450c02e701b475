// The choices that need no device, on the kinds of host that Soft-RoCE cannot stand for.

#include "net/ib/rail.hpp"
#include "test/support/expect_error.hpp"
#include "test/support/fake_fabric.hpp"

#include <arpa/inet.h>

BOOST_AUTO_TEST_SUITE(ib_ports_test)

using namespace rondo;
using namespace rondo::detail;

ibv_gid_entry gid(std::uint32_t index, const char* text, ibv_gid_type type) {
  ibv_gid_entry entry{.gid_index = index, .gid_type = type};
  BOOST_REQUIRE(::inet_pton(AF_INET6, text, &entry.gid) == 1);
  return entry;
}

BOOST_AUTO_TEST_CASE(the_gid_is_the_most_routable_unless_one_is_named) {
  std::vector table{gid(0, "::ffff:10.0.0.1", IBV_GID_TYPE_ROCE_V1), gid(1, "fe80::1", IBV_GID_TYPE_ROCE_V2),
                    gid(3, "::ffff:169.254.0.1", IBV_GID_TYPE_ROCE_V2), gid(5, "fd00::1", IBV_GID_TYPE_ROCE_V2),
                    gid(7, "::ffff:10.0.0.1", IBV_GID_TYPE_ROCE_V2)};
  BOOST_TEST(choose_gid(table, 3, {}).value().gid_index == 3U);
  BOOST_TEST(!choose_gid(table, 2, {}));
  for (const unsigned best : {7, 5, 1, 1, 0}) {
    BOOST_TEST(choose_gid(table, -1, {}).value().gid_index == best);
    table.pop_back();
  }
  BOOST_TEST(!choose_gid(table, -1, {}));
}

BOOST_AUTO_TEST_CASE(a_gid_of_this_network_namespace_comes_before_those_of_others) {
  const std::vector table{gid(1, "::ffff:10.0.0.1", IBV_GID_TYPE_ROCE_V2), gid(2, "fe80::7", IBV_GID_TYPE_ROCE_V2),
                          gid(3, "::ffff:10.0.0.7", IBV_GID_TYPE_ROCE_V2)};
  const std::vector<network_interface> container{{"net1", address::parse("[fe80::7]:0"), 64},
                                                 {"net1", address::parse("10.0.0.7:0"), 24}};
  BOOST_TEST(choose_gid(table, -1, container).value().gid_index == 3U);
  BOOST_TEST(choose_gid(table, 1, container).value().gid_index == 1U);
}

BOOST_AUTO_TEST_CASE(a_host_with_no_usable_port_shows_each_obstacle) {
  const test::fake_fabric fabric({{.name = "a", .is_up = false}, {"b"}, {.name = "c", .pkeys = {0}}});
  BOOST_TEST(usable_ports({}).size() == 1U);
  test::expect_error(
      [] { usable_ports({.ib_hca = "^b"}); }, errc::rdma_failed,
      {"a port 1: it is down", "b port 1: RONDO_IB_HCA=^b leaves it out", "c port 1: it has no partition key"});
}

BOOST_AUTO_TEST_CASE(addressing_follows_the_link_layer) {
  ib_port own{.address = {.number = 2, .lid = 7, .gid = {1}}, .gid = {.gid_index = 3}};
  port_address peer{.lid = 9, .gid = {1}};
  peer.gid.back() = 20;
  const options settings{.ib_tc = 106, .ib_sl = 5};
  const ibv_ah_attr by_lid = route_between(own, peer, settings);
  BOOST_TEST((by_lid.is_global == 0 && by_lid.dlid == 9 && by_lid.port_num == 2 && by_lid.sl == 5));

  peer.needs_global_route = true;
  BOOST_TEST(route_between(own, peer, settings).is_global == 1);
  peer.needs_global_route = false;
  own.address.is_roce = peer.is_roce = true;
  const ibv_ah_attr by_gid = route_between(own, peer, settings);
  BOOST_TEST((by_gid.is_global == 1 && by_gid.dlid == 0 && std::ranges::equal(by_gid.grh.dgid.raw, peer.gid)));
  BOOST_TEST((by_gid.grh.sgid_index == 3 && by_gid.grh.traffic_class == 106 && by_gid.grh.hop_limit == 255));
}

BOOST_AUTO_TEST_SUITE_END()
