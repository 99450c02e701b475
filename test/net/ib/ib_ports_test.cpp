// The choices that need no device, on the kinds of host that Soft-RoCE cannot stand for.

#include "net/ib/endpoint.hpp"
#include "test/support/expect_error.hpp"

#include <arpa/inet.h>

BOOST_AUTO_TEST_SUITE(ib_ports_test)

using namespace rondo;
using namespace rondo::detail;

ibv_gid_entry gid(std::uint32_t index, const char* text, ibv_gid_type type) {
  ibv_gid_entry entry{.gid_index = index, .gid_type = type};
  BOOST_REQUIRE(::inet_pton(AF_INET6, text, &entry.gid) == 1);
  return entry;
}

ib_port port(std::string device, int number, std::uint8_t link_layer, std::string obstacle = {}) {
  return {.device_name = std::move(device),
          .number = number,
          .obstacle = std::move(obstacle),
          .attributes = {.link_layer = link_layer}};
}

BOOST_AUTO_TEST_CASE(the_gid_is_the_most_routable_unless_one_is_named) {
  std::vector table{gid(0, "::ffff:10.0.0.1", IBV_GID_TYPE_ROCE_V1), gid(1, "fe80::1", IBV_GID_TYPE_ROCE_V2),
                    gid(3, "::ffff:169.254.0.1", IBV_GID_TYPE_ROCE_V2), gid(5, "fd00::1", IBV_GID_TYPE_ROCE_V2),
                    gid(7, "::ffff:10.0.0.1", IBV_GID_TYPE_ROCE_V2)};
  BOOST_TEST(choose_gid(table, 3).value().gid_index == 3U);
  BOOST_TEST(!choose_gid(table, 2));
  for (const unsigned best : {7, 5, 1, 1, 0}) {
    BOOST_TEST(choose_gid(table, -1).value().gid_index == best);
    table.pop_back();
  }
  BOOST_TEST(!choose_gid(table, -1));
}

BOOST_AUTO_TEST_CASE(ranks_spread_over_the_adapters_of_one_network) {
  const std::vector ports{port("a", 1, IBV_LINK_LAYER_INFINIBAND), port("a", 2, IBV_LINK_LAYER_INFINIBAND),
                          port("b", 1, IBV_LINK_LAYER_ETHERNET), port("c", 1, IBV_LINK_LAYER_INFINIBAND, "it is down"),
                          port("d", 1, IBV_LINK_LAYER_INFINIBAND)};
  std::string chosen;
  for (int local_rank = 0; local_rank < 4; ++local_rank)
    chosen += choose_port(ports, local_rank).device_name + std::to_string(choose_port(ports, local_rank).number);
  BOOST_TEST(chosen == "a1d1a2a1");
  BOOST_TEST(choose_port(ports, 3, true).device_name == "b");
  test::expect_error([&] { choose_port({ports[2], ports[3]}, 0, false); }, errc::rdma_failed,
                     {"b port 1: the other end is on InfiniBand", "c port 1: it is down"});
}

BOOST_AUTO_TEST_CASE(addressing_follows_the_link_layer) {
  const ib_port local{.number = 2, .gid = {.gid_index = 3}};
  const options settings{.ib_tc = 106, .ib_sl = 5, .ib_timeout = 20};
  ib_card own{.mtu = IBV_MTU_4096, .lid = 7, .gid = {1, 10}};
  ib_card peer{.mtu = IBV_MTU_1024, .lid = 9, .gid = {1, 20}};
  const verbs::path by_lid = path_between(own, peer, local, settings);
  BOOST_TEST((by_lid.address.is_global == 0 && by_lid.address.dlid == 9 && by_lid.address.port_num == 2));
  BOOST_TEST((by_lid.address.sl == 5 && by_lid.timeout == 20 && by_lid.mtu == IBV_MTU_1024));

  peer.needs_global_route = true;
  BOOST_TEST(path_between(own, peer, local, settings).address.is_global == 1);
  peer.needs_global_route = false;
  own.is_roce = peer.is_roce = true;
  const ibv_ah_attr by_gid = path_between(own, peer, local, settings).address;
  BOOST_TEST((by_gid.is_global == 1 && by_gid.dlid == 0 && by_gid.grh.dgid.global.interface_id == 20));
  BOOST_TEST((by_gid.grh.sgid_index == 3 && by_gid.grh.traffic_class == 106 && by_gid.grh.hop_limit == 255));
}

BOOST_AUTO_TEST_SUITE_END()
