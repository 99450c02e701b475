#include "net/address/route.hpp"

#include "net/address/text.hpp"

#include <boost/test/unit_test.hpp>

BOOST_AUTO_TEST_SUITE(route_test)

using namespace rondo;
using namespace rondo::detail;

network_interface card(const char* name, const char* text) { return {name, address::parse(text), 24}; }

std::vector<address> addresses(const std::vector<std::string>& texts) {
  std::vector<address> parsed;
  std::ranges::transform(texts, std::back_inserter(parsed),
                         [](const std::string& text) { return address::parse(text); });
  return parsed;
}

// On a host whose kernel sends everything from `usual`.
selected_interfaces selecting(std::vector<network_interface> cards, const char* usual) {
  return {std::move(cards), [usual](const address&) { return address::parse(usual); }};
}

std::string text_of(const std::vector<route>& routes) {
  std::string text;
  for (const route& each : routes)
    text += (each.source.empty() ? "any" : host_text(each.source)) + ">" + host_text(each.target) + " ";
  return text;
}

BOOST_AUTO_TEST_CASE(a_connection_leaves_from_a_selected_address_and_else_as_the_kernel_chooses) {
  const auto routes = [](std::vector<network_interface> cards, const char* target) {
    return text_of(selecting(std::move(cards), "10.0.0.1").routes_to(addresses({target})));
  };
  BOOST_TEST(routes({}, "10.0.0.2") == "any>10.0.0.2 ");
  BOOST_TEST(routes({card("eth0", "10.0.0.1")}, "10.9.0.2") == "10.0.0.1>10.9.0.2 ");
  BOOST_TEST(routes({card("eth1", "10.1.0.1")}, "10.9.0.2") == "10.1.0.1>10.9.0.2 any>10.9.0.2 ");
  BOOST_TEST(routes({card("eth1", "10.1.0.1"), card("eth2", "10.2.0.1")}, "10.2.0.2") ==
             "10.2.0.1>10.2.0.2 any>10.2.0.2 ");
  BOOST_TEST(routes({card("eth1", "10.1.0.1")}, "127.0.0.1") == "any>127.0.0.1 ");
}

BOOST_AUTO_TEST_CASE(every_card_that_reaches_the_peer_gets_a_route) {
  const route known{address::parse("10.0.0.2"), address::parse("10.0.0.1")};
  const auto routes = [&](network_interface second, const std::vector<std::string>& targets) {
    return text_of(
        selecting({card("eth0", "10.0.0.1"), std::move(second)}, "10.0.0.1").cards_to(addresses(targets), known));
  };
  BOOST_TEST(routes(card("eth1", "10.1.0.1"), {"10.1.0.2", "10.0.0.2"}) == "10.0.0.1>10.0.0.2 10.1.0.1>10.1.0.2 ");
  BOOST_TEST(routes(card("eth1", "10.0.0.11"), {"10.0.0.2", "10.0.0.12"}) == "10.0.0.1>10.0.0.2 10.0.0.11>10.0.0.12 ");
  BOOST_TEST(routes(card("eth1", "10.0.0.11"), {"10.0.0.2"}) == "10.0.0.1>10.0.0.2 10.0.0.11>10.0.0.2 ");
  BOOST_TEST(routes(card("eth1", "10.1.0.1"), {"10.0.0.2"}) == "10.0.0.1>10.0.0.2 ");
  BOOST_TEST(routes(card("docker0", "172.17.0.1"), {"172.17.0.1", "10.0.0.2"}) == "10.0.0.1>10.0.0.2 ");
}

BOOST_AUTO_TEST_SUITE_END()
