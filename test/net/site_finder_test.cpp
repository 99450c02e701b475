#include "net/bootstrap/site_finder.hpp"

#include "net/bootstrap/path_classes.hpp"
#include "test/support/random_problem.hpp"

#include <boost/test/unit_test.hpp>

#include <map>
#include <set>

BOOST_AUTO_TEST_SUITE(site_finder_test)

using namespace rondo;
using namespace rondo::detail;
using namespace std::chrono_literals;
using distance = site_finder::distance;

struct findings {
  std::vector<std::size_t> sites;
  std::size_t most_probes_by_a_host = 0;
};

findings survey(std::size_t hosts, auto round_trip) {
  site_finder finder(hosts);
  std::vector<std::size_t> probes(hosts);
  while (const std::optional<std::size_t> landmark = finder.landmark()) {
    std::vector<std::optional<distance>> measured(hosts);
    for (std::size_t host = 0; host < hosts; ++host) {
      if (!finder.wants(host)) continue;
      measured[host] = round_trip(host, *landmark);
      ++probes[host];
    }
    finder.note(measured);
  }
  return {finder.sites(), std::ranges::max(probes)};
}

BOOST_AUTO_TEST_CASE(uneven_sites_are_found_in_any_order_of_hosts_with_a_probe_for_each) {
  for (std::uint64_t seed = 0; seed < 500; ++seed) {
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    test::dice random(seed);
    const std::size_t sites = 2 + random.below(6);
    std::vector<std::size_t> truth(sites + 1 + random.below(60));
    for (std::size_t& site : truth) site = random.below(sites);
    const std::size_t occupied = std::set(truth.begin(), truth.end()).size();
    const findings found = survey(truth.size(), [&](std::size_t from, std::size_t to) {
      return distance(30 + random.below(100)) +
             (truth[from] == truth[to] ? 0ms : std::chrono::milliseconds(10 + truth[from] + truth[to]));
    });
    std::set<std::pair<std::size_t, std::size_t>> pairs;
    for (std::size_t host = 0; host < truth.size(); ++host) pairs.emplace(truth[host], found.sites[host]);
    BOOST_TEST(pairs.size() == occupied);
    BOOST_TEST(std::set(found.sites.begin(), found.sites.end()).size() == occupied);
    BOOST_TEST(found.most_probes_by_a_host <= occupied);
  }
}

BOOST_AUTO_TEST_CASE(hosts_that_are_all_near_or_all_far_are_one_site) {
  for (const distance apart : {20us, 50'000us}) {
    test::dice random(1);
    const findings found = survey(100, [&](std::size_t, std::size_t) { return apart + distance(random.below(100)); });
    BOOST_TEST(std::ranges::max(found.sites) == 0U);
    BOOST_TEST(found.most_probes_by_a_host <= (apart < 1ms ? 1 : site_finder::most_sites));
  }
}

BOOST_AUTO_TEST_CASE(two_sites_stay_apart_although_a_third_is_much_farther) {
  const findings found = survey(6, [](std::size_t from, std::size_t to) -> distance {
    if (from % 3 == to % 3) return 100us;
    return from % 3 == 2 || to % 3 == 2 ? 50ms : 5ms;
  });
  BOOST_TEST(found.sites == std::vector<std::size_t>({0, 2, 1, 0, 2, 1}));
}

BOOST_AUTO_TEST_CASE(a_host_that_cannot_be_measured_stays_with_the_first) {
  const findings found = survey(5, [](std::size_t from, std::size_t to) -> std::optional<distance> {
    if (from == 3) return std::nullopt;
    return from % 2 == to % 2 ? 50us : 20'000us;
  });
  BOOST_TEST(found.sites == std::vector<std::size_t>({0, 1, 0, 0, 0}));
}

BOOST_AUTO_TEST_CASE(measurements_that_differ_a_little_give_the_same_model) {
  const auto model = [](probe_result measured, bool within_site = true) {
    return to_string(network_model{classify(measured, within_site)});
  };
  BOOST_TEST(model({47'000, 820'000'000}) == "50ms,1Gbit/s");
  BOOST_TEST(model({61'000, 1'300'000'000}) == "50ms,1Gbit/s");
  BOOST_TEST(model({20'000, 400'000'000}) == "20ms,300Mbit/s");
  BOOST_TEST(model({20'000, 470'000'000}) == "20ms,1Gbit/s");
  BOOST_TEST(model({20'000, 560'000'000}) == "20ms,1Gbit/s");
  BOOST_TEST(model({UINT32_MAX, UINT64_MAX}) == "200ms,300Gbit/s");
  BOOST_TEST(model({}) == to_string(network_model()));
  BOOST_TEST(model({60, 20'000'000'000, 100'000'000'000}) == "10us,100Gbit/s");
  BOOST_TEST(model({50'000, 1'000'000'000, 100'000'000'000}) == "50ms,1Gbit/s");
  BOOST_TEST(model({20'000, 1'000'000'000, 100'000'000'000}, false) == "20ms,1Gbit/s");
}

BOOST_AUTO_TEST_SUITE_END()
