#include <rondo/interface.hpp>

#include "net/address/offer.hpp"
#include "test/support/network_namespace.hpp"
#include "test/support/socket_bench.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <poll.h>

#include <set>

BOOST_AUTO_TEST_SUITE(address_test)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::test;

std::string as_list(const std::vector<address>& addresses) {
  std::string text;
  for (const address& each : addresses) text += (text.empty() ? "" : " ") + each.to_string();
  return text;
}

std::string names_of(const std::vector<network_interface>& interfaces) {
  std::set<std::string> names;
  for (const network_interface& each : interfaces) names.insert(each.name);
  return fmt::to_string(fmt::join(names, " "));
}

BOOST_AUTO_TEST_CASE(text_makes_the_round_trip) {
  for (const char* text : {"1.2.3.4:5", "0.0.0.0:0", "[::1]:65535", "[2001:db8::7]:80", "[fe80::1%lo]:5",
                           "[fe80::1%99999]:5", "unix:/run/a b", "unix:relative", "unix:@abstract"}) {
    BOOST_TEST(address::parse(text).to_string() == text);
  }
  BOOST_TEST(address::parse("::1") == address::loopback(address_family::ipv6));
  BOOST_TEST(address::parse("[::ffff:1.2.3.4]:5") == address::parse("1.2.3.4").with_port(5));
  BOOST_TEST(address::any(address_family::ipv6, 7).to_string() == "[::]:7");
  BOOST_TEST(address::local("@a") != address::local("a"));
  BOOST_TEST(address::parse("[fe80::1%1]:5") != address::parse("[fe80::1%2]:5"));
  BOOST_TEST((address().empty() && address().to_string().empty() && address().port() == 0));
}

BOOST_AUTO_TEST_CASE(bad_text_is_an_error_that_shows_it) {
  for (const char* text : {"", ":5", "1.2.3:5", "1.2.3.4:", "1.2.3.4:65536", "1.2.3.4:-1", "1.2.3.4:5x", "[::1",
                           "[::1]5", "[]:5", "1:2:3", "name:5"}) {
    expect_error([&] { address::parse(text); }, errc::invalid_argument, {fmt::format("`{}`", text)});
  }
  expect_error([] { address::parse("[fe80::1%absent0]:5"); }, errc::no_such_interface, {"absent0"});
  expect_error([] { address::parse("unix:"); }, errc::invalid_argument);
  expect_error([] { address::local(std::string(108, 'x')); }, errc::invalid_argument, {"107"});
}

BOOST_AUTO_TEST_CASE(loopback_and_link_local_are_recognised) {
  for (const char* text : {"127.0.1.1", "::1"}) BOOST_TEST(address::parse(text).is_loopback());
  for (const char* text : {"128.0.0.1", "::", "unix:@a"}) BOOST_TEST(!address::parse(text).is_loopback());
  for (const char* text : {"169.254.3.4", "fe80::1", "febf::1"}) BOOST_TEST(address::parse(text).is_link_local());
  for (const char* text : {"169.253.3.4", "fec0::1", "unix:@a"}) BOOST_TEST(!address::parse(text).is_link_local());
}

BOOST_AUTO_TEST_CASE(lists_and_ports_are_split) {
  BOOST_TEST(fmt::to_string(fmt::join(detail::split_list(" a, [::1]:2 ,,b,"), "|")) == "a|[::1]:2|b");
  BOOST_TEST(detail::split_host_port("[::1]:2").host == "::1");
  BOOST_TEST(detail::split_host_port("node:2").port.value() == 2);
  BOOST_TEST(!detail::split_host_port("node").port.has_value());
}

BOOST_AUTO_TEST_CASE(interfaces_follow_nccls_order) {
  in_network_namespace([] {
    const std::array root{address::parse("10.2.127.9:1")};
    const auto chosen = [&] { return names_of(find_interfaces({}, address_family::any, root)); };
    add_interface("virbr0", "192.168.122.1/24");
    BOOST_TEST(chosen() == "lo");
    add_interface("docker0", "172.17.0.1/16");
    BOOST_TEST(chosen() == "docker0");
    add_interface("eth0", "10.2.128.1/17");
    BOOST_TEST(chosen() == "eth0");
    add_interface("eth1", "10.2.0.1/17");
    BOOST_TEST(chosen() == "eth1");
    BOOST_TEST(names_of(interfaces_in_subnet(root[0])) == "eth1");
    BOOST_TEST(names_of(find_interfaces()) == "eth0 eth1");
    BOOST_TEST(names_of(find_interfaces(" ")) == "eth0 eth1");
    add_interface("ib0", "10.3.0.1/24");
    BOOST_TEST(chosen() == "ib0");
    run_command("ip link set ib0 down");
    BOOST_TEST(chosen() == "eth1");
  });
}

BOOST_AUTO_TEST_CASE(an_ifname_list_has_nccls_syntax) {
  in_network_namespace([] {
    add_interface("eth1", "10.0.1.1/24");
    add_interface("eth10", "10.0.10.1/24");
    add_interface("ib0", "fd00::1/64");
    BOOST_TEST(names_of(find_interfaces("eth1,ib")) == "eth1 eth10 ib0");
    BOOST_TEST(names_of(find_interfaces("=eth1,ib")) == "eth1");
    BOOST_TEST(names_of(find_interfaces("^eth1,lo")) == "ib0");
    BOOST_TEST(names_of(find_interfaces("^=eth1,lo")) == "eth10 ib0");
    expect_error([] { find_interfaces("wlan"); }, errc::no_such_interface, {"`wlan`", "eth10 (10.0.10.1/24)", "ib0"});
    expect_error([] { find_interfaces("ib", address_family::ipv4); }, errc::no_such_interface, {"IPv4", "fd00::1/64"});
  });
}

BOOST_AUTO_TEST_CASE(a_host_offers_all_it_has_best_first) {
  in_network_namespace([] {
    add_interface("docker0", "172.17.0.1/16");
    add_interface("eth0", "10.0.0.1/24 fe80::1/64");
    add_interface("eth1", "fd00::1/64 fe80::2/64");
    const auto offer = [](const options& settings, const char* root) {
      return as_list(detail::addresses_to_offer(settings, std::array{address::parse(root)}, 7));
    };
    BOOST_TEST(offer({}, "fd00::9") ==
               "[fd00::1]:7 10.0.0.1:7 172.17.0.1:7 [fe80::2%eth1]:7 [fe80::1%eth0]:7 127.0.0.1:7 [::1]:7");
    BOOST_TEST(offer({.socket_family = address_family::ipv4}, "10.0.0.9") == "10.0.0.1:7 172.17.0.1:7 127.0.0.1:7");
    BOOST_TEST(offer({.socket_ifname = "eth0"}, "10.0.0.9") == "10.0.0.1:7 [fe80::1%eth0]:7");
    BOOST_TEST(offer({}, "127.0.1.1") == "127.0.0.1:7 [::1]:7");

    BOOST_TEST(as_list(detail::ways_to_reach("[fe80::9%theirs0]:5")) == "[fe80::9%eth0]:5 [fe80::9%eth1]:5");
    BOOST_TEST(as_list(detail::ways_to_reach("[fd00::9]:5")) == "[fd00::9]:5");
    set_host_name("node7");
    BOOST_TEST(detail::host_name() == "node7");
  });
}

BOOST_AUTO_TEST_CASE(routes_say_which_of_many_interfaces_matter) {
  in_network_namespace([] {
    add_interface("br-1", "172.18.0.1/16");
    add_interface("net1", "10.1.0.1/24");
    add_interface("net2", "10.2.0.1/24");
    add_interface("net3", "10.3.0.1/24");
    const options ipv4{.socket_family = address_family::ipv4};
    const auto offer = [&](const std::vector<address>& root) {
      return as_list(detail::addresses_to_offer(ipv4, root, 7));
    };
    BOOST_TEST(offer({}) == "10.1.0.1:7 10.2.0.1:7 10.3.0.1:7 172.18.0.1:7 127.0.0.1:7");
    run_command("ip route add default via 10.2.0.9 && ip route add 10.9.0.0/16 via 10.3.0.9");
    BOOST_TEST(offer({}).starts_with("10.2.0.1:7 10.1.0.1:7"));
    BOOST_TEST(offer({address::parse("10.9.0.1:5")}).starts_with("10.3.0.1:7 10.2.0.1:7"));
  });
}

BOOST_AUTO_TEST_CASE(names_resolve_by_family) {
  in_network_namespace([] {
    cover_file("/etc/hosts", "10.0.0.7 node7\nfd00::7 node7\n10.0.0.8 node8\n");
    const socket_bench bench;
    const auto resolve = [&](const char* text, address_family family) {
      return bench.finish(async_resolve(bench.io->get_executor(), text, family));
    };
    BOOST_TEST(resolve("node7:5", address_family::any).size() == 2U);
    BOOST_TEST(as_list(resolve("node7:5", address_family::ipv6)) == "[fd00::7]:5");
    expect_error([&] { resolve("node8:5", address_family::ipv6); }, errc::name_not_found, {"node8"});
    expect_error([&] { resolve("node9:5", address_family::any); }, errc::name_not_found, {"node9"});
    expect_error([&] { resolve("node7:x", address_family::any); }, errc::invalid_argument, {"port"});
  });
}

BOOST_AUTO_TEST_CASE(numeric_text_needs_no_resolver) {
  asio::io_context io;
  future<std::vector<address>> found = async_resolve(io.get_executor(), "[::1]:5");
  BOOST_TEST_REQUIRE(found.ready());
  BOOST_TEST(as_list(found.get()) == "[::1]:5");
}

BOOST_AUTO_TEST_CASE(cancelling_does_not_wait_for_a_name_server) {
  in_network_namespace([] {
    cover_file("/etc/resolv.conf", "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n");
    const auto mute = detail::descriptor::adopt(::socket(AF_INET, SOCK_DGRAM, 0));
    const address name_service = address::parse("127.0.0.1:53");
    BOOST_TEST_REQUIRE(::bind(mute.get(), name_service.data(), name_service.size()) == 0);

    socket_bench bench;
    asio::cancellation_signal signal;
    error_code result;
    async_resolve(bench.io->get_executor(), "slow.test:5", address_family::any,
                  asio::bind_cancellation_slot(signal.slot(), [&](error_code code, const auto&) { result = code; }));
    bench.run_until([&] { return detail::is_signalled(mute.get(), POLLIN); });
    signal.emit(asio::cancellation_type::terminal);
    bench.io->poll();
    BOOST_TEST(result == make_error_code(errc::cancelled));
    std::ignore = bench.io.release();  // Its destructor would wait for the resolver's thread.
  });
}

BOOST_AUTO_TEST_CASE(an_interface_is_listed_as_soon_as_it_has_a_carrier) {
  test::in_network_namespace([] {
    const auto is_listed = [] { return std::ranges::count(list_interfaces(), "new0", &network_interface::name) > 0; };
    // The kernel is slow to mark a link as running if both its ends have one index, as they can in two namespaces.
    test::run_command(R"(set -e
        mount -t tmpfs none /run
        ip netns add far
        ip link add new0 index 9 type veth peer name far0 index 9 netns far
        ip address add 10.0.0.1/24 dev new0
        ip link set new0 up)");
    BOOST_TEST(!is_listed());
    test::run_command("ip -n far link set far0 up");
    BOOST_TEST(is_listed());
  });
}

BOOST_AUTO_TEST_SUITE_END()
