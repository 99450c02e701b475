#include <rondo/error.hpp>

#include "runtime/settings/adapter_filter.hpp"
#include "runtime/settings/read.hpp"
#include "runtime/settings/units.hpp"
#include "runtime/settings/validate.hpp"

#include <boost/test/unit_test.hpp>

#include <cstdlib>
#include <random>

BOOST_AUTO_TEST_SUITE(settings_test)

using namespace rondo;
using namespace std::chrono_literals;
using variables = std::vector<detail::variable>;

options parse(variables list, options defaults = {}) {
  return detail::read_options({std::move(list)}, std::move(defaults));
}

variables operator+(variables first, const variables& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void check_rejected(auto action, std::string_view fragment) {
  try {
    action();
    BOOST_ERROR("accepted, rather than rejected with " << fragment);
  } catch (const error& caught) {
    BOOST_TEST((caught.code() == errc::invalid_setting));
    BOOST_TEST(std::string_view(caught.what()).find(fragment) != std::string_view::npos, caught.what()
                                                                                             << " lacks " << fragment);
  }
}

std::string identity(variables list) {
  const options parsed = parse(std::move(list));
  return std::to_string(parsed.rank) + "/" + std::to_string(parsed.size) + " " +
         std::string(to_string(parsed.launcher));
}

BOOST_AUTO_TEST_CASE(a_network_is_read_as_people_type_it_and_as_it_is_logged) {
  const auto network = [](const char* text) { return to_string(parse({{"RONDO_NETWORK", text}}).network.value()); };
  BOOST_TEST(network("50ms,1Gbit/s") == "50ms,1Gbit/s");
  BOOST_TEST(network(" 0.2 MS , 2500 mbps,20ms, 0.5Gbit\r\n") == "200us,2.5Gbit/s,20ms,500Mbit/s");
  check_rejected([&] { network("50ms"); }, "a round trip and a rate");
  check_rejected([&] { network("50,1Gbit/s"); }, "50ms");
  check_rejected([&] { network("50ms,1GB/s"); }, "a rate in bits");
  check_rejected([&] { network("0ms,1Gbit/s"); }, "from 1 us to 10 s");
  check_rejected([&] { network("1ms,-1Gbit/s"); }, "from 1 Mbit/s");
}

BOOST_AUTO_TEST_CASE(streams_and_sites_have_limits) {
  BOOST_TEST(parse({{"RONDO_STREAMS", " 16 "}}).streams == 16);
  BOOST_TEST(parse({{"RONDO_STREAMS", "Auto"}}).streams == 0);
  for (const char* bad : {"0", "17", "many"}) check_rejected([&] { parse({{"RONDO_STREAMS", bad}}); }, "from 1 to 16");
  BOOST_TEST(parse({{"RONDO_SITE", " eu West\n"}}).site == "eu West");
  check_rejected([] { detail::validate(parse({{"RONDO_SITE", std::string(256, 'x')}})); }, "may have 255");
}

BOOST_AUTO_TEST_CASE(quotes_from_a_file_of_variables_are_taken_off_all_but_the_secret) {
  const options parsed = parse(
      {{"RONDO_ENCRYPT", "\"1\""}, {"RONDO_QUORUM", "'Majority'\r"}, {"RONDO_PORT", "\"\""}, {"RONDO_SECRET", "'s'"}});
  BOOST_TEST((parsed.encrypt && parsed.quorum == quorum::majority && parsed.secret == "'s'"));
  BOOST_TEST(identity({{"RONDO_RANK", "\"1\""}, {"RONDO_SIZE", "'2'"}}) == "1/2 none");
  check_rejected([] { parse({{"RONDO_QUORUM", "most"}}); }, "survivors, majority");
}

BOOST_AUTO_TEST_CASE(what_kubernetes_says_of_a_service_is_no_setting) {
  const variables services{{"RONDO_SERVICE_HOST", "10.0.0.7"},      {"RONDO_SERVICE_PORT_HTTP", "80"},
                           {"RONDO_PORT_80_TCP_ADDR", "10.0.0.7"},  {"RONDO_ROOT_SERVICE_HOST", "10.0.0.8"},
                           {"RONDO_ROOT_PORT", "tcp://10.0.0.8:5"}, {"RONDO_ROOT", "head:5"}};
  options strict;
  strict.log_sink = [](log_level, std::string_view text) { BOOST_ERROR(text); };
  BOOST_TEST(parse(services + variables{{"RONDO_PORT", "tcp://10.0.0.7:80"}}, strict).root == "head:5");
  BOOST_TEST(parse(services + variables{{"RONDO_PORT", "7"}}, strict).port.first == 7);
  int warnings = 0;
  strict.log_sink = [&](log_level, std::string_view) { ++warnings; };
  BOOST_TEST(parse({{"RONDO_PORT", "tcp://10.0.0.7:80"}}, strict).port.first == 0);
  BOOST_TEST(warnings == 1);
}

BOOST_AUTO_TEST_CASE(under_slurm_the_launcher_is_what_the_step_offers) {
  const variables step{{"SLURM_STEP_ID", "0"}, {"SLURM_PROCID", "1"}, {"SLURM_NTASKS", "2"}};
  const variables cray = step + variables{{"PMI_RANK", "1"}, {"PMI_SIZE", "2"}};
  BOOST_TEST(identity(cray) == "1/2 slurm");
  BOOST_TEST(identity(cray + variables{{"PMI_FD", "5"}}) == "1/2 pmi");
  BOOST_TEST(identity(step + variables{{"PMIX_NAMESPACE", "slurm.pmix.7.0"}}) == "1/2 pmix");
}

BOOST_AUTO_TEST_CASE(every_variable_reaches_its_field) {
  const options parsed = parse({{"RONDO_ROOT", " Node1:5 "},
                                {"RONDO_SECRET", " Sesame "},
                                {"RONDO_TRANSPORT", "TCP, shm"},
                                {"RONDO_ALGORITHM", " Halving-Doubling\n"},
                                {"RONDO_REPRODUCIBLE", "Yes"},
                                {"RONDO_SOCKET_IFNAME", "^=enP1"},
                                {"RONDO_SOCKET_FAMILY", "IPv6"},
                                {"RONDO_PORT", "100 - 200"},
                                {"RONDO_ADVERTISE", "gate:7"},
                                {"RONDO_JOIN_TIMEOUT", "1.5 MIN"},
                                {"RONDO_TIMEOUT", "2h"},
                                {"RONDO_UNREACHABLE_TIMEOUT", "250ms"},
                                {"RONDO_LOG", "Debug"},
                                {"RONDO_TRACE", "My Trace.json"}});
  BOOST_TEST(parsed.root == "Node1:5");
  BOOST_TEST(parsed.secret == " Sesame ");
  BOOST_TEST((parsed.transports == std::vector{transport::tcp, transport::shm}));
  BOOST_TEST((parsed.algorithm == algorithm::halving_doubling));
  BOOST_TEST(parsed.reproducible);
  BOOST_TEST(parsed.socket_ifname == "^=enP1");
  BOOST_TEST((parsed.socket_family == address_family::ipv6));
  BOOST_TEST((parsed.port == port_range{100, 200}));
  BOOST_TEST(parsed.advertise == "gate:7");
  BOOST_TEST((parsed.join_timeout == 90s && parsed.timeout == 2h && parsed.unreachable_timeout == 250ms));
  BOOST_TEST((parsed.log_level == log_level::debug));
  BOOST_TEST(parsed.trace == "My Trace.json");
}

BOOST_AUTO_TEST_CASE(the_spin_is_auto_or_a_time) {
  BOOST_TEST(!parse({}).spin);
  BOOST_TEST(!parse({{"RONDO_SPIN", " Auto "}}, {.spin = 1ms}).spin);
  BOOST_TEST((parse({{"RONDO_SPIN", "0"}}).spin == 0us));
  BOOST_TEST((parse({{"RONDO_SPIN", "50us"}}).spin == 50us));
  BOOST_TEST((parse({{"RONDO_SPIN", "50 µs"}}).spin == 50us));
  BOOST_TEST((parse({{"RONDO_SPIN", "1.5 MS"}}).spin == 1500us));
  for (const char* const text : {"50", "-1us", "often", "1e99s"})
    check_rejected([&] { parse({{"RONDO_SPIN", text}}); }, "RONDO_SPIN");
  check_rejected([] { detail::validate({.spin = -1us}); }, "options.spin");
}

BOOST_AUTO_TEST_CASE(a_size_is_bytes_or_has_a_binary_unit) {
  for (const char* const text : {"65536", "65536 B", "64k", "64KB", " 64 KiB ", "\"64kib\"", "0.0625MiB"})
    BOOST_TEST(parse({{"RONDO_EAGER_LIMIT", text}}).eager_limit == 65536U, text);
  BOOST_TEST(parse({{"RONDO_MESSAGE_LIMIT", "1.5G"}}).message_limit == 3U << 29U);
  for (const char* const text : {"17MiB", "-1", "8.192", "8,192", "64 kbit", "large", "nan"})
    check_rejected([&] { parse({{"RONDO_EAGER_LIMIT", text}}); }, "RONDO_EAGER_LIMIT");
  check_rejected([] { detail::validate({.eager_limit = 1U << 30U}); }, "options.eager_limit");
}

BOOST_AUTO_TEST_CASE(empty_variables_keep_the_defaults) {
  const options parsed = parse({{"RONDO_RANK", ""}, {"RONDO_ROOT", ""}, {"RONDO_TIMEOUT", ""}},
                               {.rank = 2, .size = 3, .root = "here:1", .timeout = 7s});
  BOOST_TEST((parsed.rank == 2 && parsed.size == 3 && parsed.root == "here:1" && parsed.timeout == 7s));
}

BOOST_AUTO_TEST_CASE(algorithms_are_read_as_they_are_written) {
  for (auto value = 0; value <= static_cast<int>(algorithm::two_level); ++value) {
    const auto expected = static_cast<algorithm>(value);
    BOOST_TEST((parse({{"RONDO_ALGORITHM", to_string(expected)}}).algorithm == expected));
  }
  BOOST_TEST(to_string(algorithm::automatic) == "auto");
  BOOST_TEST(to_string(algorithm::two_level) == "two_level");
}

BOOST_AUTO_TEST_CASE(nccl_names_are_the_fallback) {
  const variables nccl{{"NCCL_SOCKET_IFNAME", "ib"}, {"NCCL_SOCKET_FAMILY", "AF_INET"}};
  BOOST_TEST((parse(nccl).socket_ifname == "ib" && parse(nccl).socket_family == address_family::ipv4));
  const options parsed = parse(nccl + variables{{"RONDO_SOCKET_IFNAME", "eth"}, {"RONDO_SOCKET_FAMILY", "auto"}});
  BOOST_TEST((parsed.socket_ifname == "eth" && parsed.socket_family == address_family::any));
}

BOOST_AUTO_TEST_CASE(the_rdma_settings_are_those_of_nccl) {
  const variables nccl{{"NCCL_IB_HCA", " ^=mlx5_1:2 "},
                       {"NCCL_IB_GID_INDEX", "3"},
                       {"NCCL_IB_TC", "106"},
                       {"NCCL_IB_SL", "5"},
                       {"NCCL_IB_TIMEOUT", "22"}};
  options parsed = parse(nccl);
  BOOST_TEST(parsed.ib_hca == "^=mlx5_1:2");
  BOOST_TEST((parsed.ib_gid_index == 3 && parsed.ib_tc == 106 && parsed.ib_sl == 5 && parsed.ib_timeout == 22));
  parsed = parse(nccl + variables{{"RONDO_IB_HCA", "rxe"},
                                  {"RONDO_IB_GID_INDEX", "-1"},
                                  {"RONDO_IB_TC", "-1"},
                                  {"RONDO_IB_SL", "1"},
                                  {"RONDO_IB_TIMEOUT", "0"}});
  BOOST_TEST(parsed.ib_hca == "rxe");
  BOOST_TEST((parsed.ib_gid_index == -1 && parsed.ib_tc == 0 && parsed.ib_sl == 1 && parsed.ib_timeout == 0));
}

BOOST_AUTO_TEST_CASE(so_are_the_partition_and_the_default_timeout) {
  BOOST_TEST((parse({}).ib_pkey == -1 && parse({}).ib_timeout == 20));
  BOOST_TEST(parse({{"NCCL_IB_PKEY", "2"}}).ib_pkey == 2);
  BOOST_TEST(parse({{"NCCL_IB_PKEY", "2"}, {"RONDO_IB_PKEY", " 0 "}}).ib_pkey == 0);
}

BOOST_AUTO_TEST_CASE(nccl_disables_rdma_unless_the_transports_are_named) {
  BOOST_TEST(parse({{"NCCL_IB_DISABLE", "1"}}).ib_disable);
  BOOST_TEST(!parse({{"NCCL_IB_DISABLE", "0"}}).ib_disable);
  BOOST_TEST(!parse({{"NCCL_IB_DISABLE", "1"}, {"RONDO_TRANSPORT", "ib"}}).ib_disable);
}

BOOST_AUTO_TEST_CASE(adapters_are_chosen_by_prefix_name_and_port) {
  const auto allowed_by = [](std::string_view list) {
    const auto filter = detail::adapter_filter::parse({"RONDO_IB_HCA", list});
    std::string allowed;
    for (const auto& [device, port] : {std::pair("mlx5_1", 1), {"mlx5_1", 2}, {"mlx5_10", 1}, {"rxe0", 1}})
      allowed += filter.allows(device, port) ? 'y' : '-';
    return allowed;
  };
  BOOST_TEST(allowed_by("") == "yyyy");
  BOOST_TEST(allowed_by("mlx5_1") == "yyy-");
  BOOST_TEST(allowed_by("=mlx5_1") == "yy--");
  BOOST_TEST(allowed_by("=mlx5_1:2, rxe0,") == "-y-y");
  BOOST_TEST(allowed_by("^mlx5") == "---y");
  BOOST_TEST(allowed_by("^=mlx5_1:1") == "-yyy");
  BOOST_TEST(allowed_by("mlx5_10::0:1") == "--y-");
}

BOOST_AUTO_TEST_CASE(a_bad_value_names_itself_and_its_variable) {
  const variables bad{{"RONDO_RANK", "0"},
                      {"RONDO_SIZE", "2"},
                      {"RONDO_TRANSPORT", "tcp,"},
                      {"RONDO_TRANSPORT", "ib,ib"},
                      {"RONDO_ALGORITHM", "rng"},
                      {"RONDO_REPRODUCIBLE", "2"},
                      {"NCCL_SOCKET_FAMILY", "6"},
                      {"RONDO_IB_HCA", "mlx5_0:first"},
                      {"RONDO_IB_HCA", "mlx5_0:256"},
                      {"RONDO_IB_GID_INDEX", "256"},
                      {"RONDO_IB_SL", "16"},
                      {"RONDO_IB_PKEY", "0x8001"},
                      {"NCCL_IB_TIMEOUT", "1s"},
                      {"RONDO_PORT", "65536"},
                      {"RONDO_PORT", "9-8"},
                      {"RONDO_PORT", "0-8"},
                      {"RONDO_PORT", "-8"},
                      {"RONDO_TIMEOUT", "0s"},
                      {"RONDO_TIMEOUT", "-1s"},
                      {"RONDO_TIMEOUT", "nan s"},
                      {"RONDO_TIMEOUT", "99999999999999d"},
                      {"RONDO_TIMEOUT", "s"},
                      {"RONDO_TIMEOUT", "5 parsecs"},
                      {"RONDO_LOG", "loud"}};
  for (const detail::variable& setting : bad) {
    check_rejected([&] { parse({setting}); }, std::string(setting.name) + "=\"" + std::string(setting.value) + '"');
  }
  check_rejected([] { parse({{"RONDO_TIMEOUT", "30"}}); }, "30s or 30ms");
  check_rejected([] { parse({{"RONDO_RANK", "2"}, {"RONDO_SIZE", "2"}}); }, "from 0 to 1");
  check_rejected([] { parse({{"PMI_RANK", "0"}, {"PMI_SIZE", "4097"}}); }, "PMI_SIZE");
}

BOOST_AUTO_TEST_CASE(unknown_names_get_a_warning_without_their_value) {
  std::vector<std::string> warnings;
  options defaults;
  defaults.log_sink = [&](log_level, std::string_view text) { warnings.emplace_back(text); };
  parse({{"RONDO_SECRT", "sesame"},
         {"RONDO_ALGO", "ring"},
         {"RONDO_IFNAME", "lo"},
         {"RONDO_LOG", "warning"},
         {"HOME", "/"}},
        defaults);
  BOOST_REQUIRE(warnings.size() == 3);
  BOOST_TEST(warnings[0] == "RONDO_SECRT is not a setting, and is ignored; the nearest one is RONDO_SECRET");
  BOOST_TEST(warnings[1].ends_with("RONDO_ALGORITHM"));
  BOOST_TEST(warnings[2].ends_with("RONDO_SOCKET_IFNAME"));
}

BOOST_AUTO_TEST_CASE(the_innermost_launcher_wins) {
  const variables slurm{
      {"SLURM_PROCID", "4"}, {"SLURM_NTASKS", "9"}, {"SLURM_STEP_NUM_TASKS", "5"}, {"SLURM_STEP_ID", "0"}};
  const variables pmi = slurm + variables{{"PMI_RANK", "3"}, {"PMI_SIZE", "4"}};
  const variables open_mpi = pmi + variables{{"OMPI_COMM_WORLD_RANK", "2"}, {"OMPI_COMM_WORLD_SIZE", "3"}};
  const variables bare_rank = open_mpi + variables{{"RANK", "1"}, {"WORLD_SIZE", "2"}};
  const variables torchrun = bare_rank + variables{{"MASTER_ADDR", "localhost"}};
  BOOST_TEST(identity({}) == "0/1 none");
  BOOST_TEST(identity(slurm) == "4/5 slurm");
  BOOST_TEST(identity(pmi) == "3/4 pmi");
  BOOST_TEST(identity(bare_rank) == "2/3 pmix");
  BOOST_TEST(identity(torchrun) == "1/2 torchrun");
  BOOST_TEST(identity(torchrun + variables{{"RONDO_RANK", "1"}, {"RONDO_SIZE", "2"}}) == "1/2 torchrun");
  BOOST_TEST(identity(torchrun + variables{{"RONDO_RANK", "1"}, {"RONDO_SIZE", "8"}}) == "1/8 none");
}

BOOST_AUTO_TEST_CASE(slurm_counts_only_inside_a_step) {
  const variables job{{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}};
  BOOST_TEST(identity(job) == "0/1 none");
  for (const char* step : {"4294967290", "4294967291", "4294967292", "4294967294", "-5", "batch"}) {
    BOOST_TEST(identity(job + variables{{"SLURM_STEP_ID", step}}) == "0/1 none");
  }
  BOOST_TEST(identity(job + variables{{"SLURM_STEPID", "12"}}) == "0/8 slurm");
}

BOOST_AUTO_TEST_CASE(any_text_is_rejected_or_gives_valid_options) {
  constexpr std::string_view alphabet = "0019.-, \xffmsdh";
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string text(1 + random() % 5, ' ');
    for (char& letter : text) letter = alphabet[random() % alphabet.size()];
    for (const char* name : {"RONDO_TIMEOUT", "RONDO_PORT", "RONDO_TRANSPORT", "PMI_RANK"}) {
      options parsed;
      try {
        parsed = parse({{name, text}, {"PMI_SIZE", "10"}});
      } catch (const error& caught) {
        BOOST_REQUIRE(std::string_view(caught.what()).starts_with(name));
      }
      detail::validate(parsed);
    }
  }
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread runs.
BOOST_AUTO_TEST_CASE(the_process_environment_is_read) {
  ::setenv("RONDO_ADVERTISE", "a=b", 1);
  BOOST_TEST(options::from_environment().advertise == "a=b");
  ::unsetenv("RONDO_ADVERTISE");
}
// NOLINTEND(concurrency-mt-unsafe)

BOOST_AUTO_TEST_CASE(validation_names_the_field) {
  detail::validate({.rank = 4095, .size = detail::max_ranks});
  check_rejected([] { detail::validate({.size = 0}); }, "options.size");
  check_rejected([] { detail::validate({.size = 4097}); }, "options.size");
  check_rejected([] { detail::validate({.rank = 1}); }, "options.rank");
  check_rejected([] { detail::validate({.rank = -1}); }, "options.rank");
  check_rejected([] { detail::validate({.transports = std::vector<transport>()}); }, "options.transports");
  check_rejected([] { detail::validate({.port = {9, 8}}); }, "options.port");
  check_rejected([] { detail::validate({.join_timeout = 0s}); }, "options.join_timeout");
  check_rejected([] { detail::validate({.timeout = std::chrono::milliseconds::max()}); }, "options.timeout");
}

BOOST_AUTO_TEST_CASE(units_read_well) {
  BOOST_TEST(detail::format_duration(0s) == "0 s");
  BOOST_TEST(detail::format_duration(250ms) == "250 ms");
  BOOST_TEST(detail::format_duration(999'600us) == "1 s");
  BOOST_TEST(detail::format_duration(1234ms) == "1.23 s");
  BOOST_TEST(detail::format_duration(90s) == "1.5 min");
  BOOST_TEST(detail::format_bytes(0) == "0 B");
  BOOST_TEST(detail::format_bytes(1023) == "1023 B");
  BOOST_TEST(detail::format_bytes(3 << 19) == "1.5 MiB");
}

BOOST_AUTO_TEST_SUITE_END()
