#include "test/support/expect_error.hpp"
#include "test/support/local_job.hpp"
#include "test/support/network_namespace.hpp"

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>
#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <fstream>
#include <thread>

BOOST_AUTO_TEST_SUITE(join_test)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::test;
using namespace std::chrono_literals;

// Ranks that join on one io_context, which runs only when the test says so.
struct applicants {
  asio::io_context io;
  unique_id id = unique_id::create(test_options());
  std::vector<std::string> log;

  options settings(int rank, int size) {
    options chosen = id.options_for(rank, size, test_options());
    chosen.log_sink = [this](log_level, std::string_view text) { log.emplace_back(text); };
    return chosen;
  }
  future<communicator> join(const options& chosen) { return async_join(io.get_executor(), chosen); }
  future<communicator> join(int rank, int size) { return join(settings(rank, size)); }

  template <class T>
  T await(future<T>& pending) {
    io.restart();
    while (!pending.ready()) io.run_one();
    return pending.get();
  }
  void expect(future<communicator>& pending, errc code, const std::vector<std::string>& words) {
    expect_error([&] { await(pending); }, code, words);
  }
  void expect_working_pair(future<communicator>& first, future<communicator>& second) {
    std::array pair{await(first), await(second)};
    std::array<std::array<int, 1>, 2> data{{{1}, {2}}};
    future<void> summed = when_all(pair[0].async_all_reduce(data[0], sum), pair[1].async_all_reduce(data[1], sum));
    future<void> done = when_all(std::move(summed), pair[0].async_close(), pair[1].async_close());
    await(done);
    BOOST_TEST((data[0][0] == 3 && data[1][0] == 3));
  }
};

BOOST_FIXTURE_TEST_CASE(a_rank_may_start_before_the_root_and_join_again_at_once, applicants) {
  for (int round = 0; round < 3; ++round) {
    future<communicator> early = join(1, 2);
    io.restart();
    io.run_for(20ms);
    future<communicator> root = join(0, 2);
    expect_working_pair(early, root);
  }
  io.run();  // Closed communicators leave nothing to wait for.
  BOOST_TEST(log.empty());
}

BOOST_FIXTURE_TEST_CASE(encryption_needs_a_secret_and_rules_out_rdma, applicants) {
  options chosen = settings(0, 2);
  chosen.encrypt = true;
  chosen.transports = {transport::ib};
  future<communicator> only_rdma = join(chosen);
  expect(only_rdma, errc::invalid_setting, {"RONDO_ENCRYPT", "only ib"});

  chosen.transports.push_back(transport::tcp);
  options second = chosen;
  second.rank = 1;
  second.log_level = log_level::info;
  std::array pair{join(chosen), join(second)};
  expect_working_pair(pair[0], pair[1]);
  BOOST_TEST(std::ranges::any_of(
      log, [](const std::string& line) { return line.find("not ib: RONDO_ENCRYPT") != std::string::npos; }));

  chosen.secret.clear();
  future<communicator> keyless = join(chosen);
  expect(keyless, errc::invalid_setting, {"RONDO_ENCRYPT", "RONDO_SECRET"});
}

BOOST_FIXTURE_TEST_CASE(the_root_may_be_a_url_or_quoted_and_nonsense_is_refused_at_once, applicants) {
  std::array chosen{settings(0, 2), settings(1, 2)};
  const std::string port = chosen[0].root.substr(chosen[0].root.rfind(':'));
  chosen[0].root = "TCP://127.0.0.1" + port + "/";
  chosen[1].root = "\"127.0.0.1\"" + port;
  std::array pair{join(chosen[0]), join(chosen[1])};
  expect_working_pair(pair[0], pair[1]);
  for (const char* const root : {"http://head:5", "${HEAD}:5", "head node:5"}) {
    chosen[1].root = root;
    future<communicator> refused = join(chosen[1]);
    expect(refused, errc::invalid_setting, {"RONDO_ROOT", root});
  }
}

BOOST_AUTO_TEST_CASE(an_early_rank_warns_of_a_missing_root_and_leaves_its_port_free) {
  in_network_namespace([] {
    applicants job;
    std::array chosen{job.settings(0, 2), job.settings(1, 2)};
    for (options& each : chosen) {
      each.root = "127.0.0.1:4000";
      each.port = {4000, 4001};
    }
    future<communicator> early = job.join(chosen[1]);
    while (job.log.empty()) job.io.run_one();
    BOOST_TEST(job.log[0].find("rank 0 does not answer at 127.0.0.1:4000") != std::string::npos);
    future<communicator> root = job.join(chosen[0]);
    job.expect_working_pair(early, root);
  });
}

BOOST_AUTO_TEST_CASE(a_newcomer_warns_that_no_member_answers) {
  in_network_namespace([] {
    applicants job;
    options chosen = job.settings(0, 1);
    chosen.root = "127.0.0.1:4000";
    const future<communicator> waiting = async_join_running(job.io.get_executor(), chosen);
    while (job.log.empty() && !waiting.ready()) job.io.run_one();
    BOOST_TEST(job.log.at(0).find("no member answers at 127.0.0.1:4000") != std::string::npos);
    BOOST_TEST(!waiting.ready());
  });
}

BOOST_AUTO_TEST_CASE(an_interface_list_that_matches_nothing_does_not_stop_one_host) {
  in_network_namespace([] {
    add_interface("eth0", "10.0.0.1/24");
    applicants job;
    job.id = unique_id::create({.socket_ifname = "wlan"});
    std::array chosen{job.settings(0, 2), job.settings(1, 2)};
    for (options& each : chosen) each.socket_ifname = "wlan";
    std::array pair{job.join(chosen[0]), job.join(chosen[1])};
    job.expect_working_pair(pair[0], pair[1]);
    BOOST_TEST(job.log.at(0).find("RONDO_SOCKET_IFNAME") != std::string::npos);
  });
}

BOOST_AUTO_TEST_CASE(a_shortage_of_ephemeral_ports_is_called_that) {
  in_network_namespace([] {
    run_command("echo 50000 50000 > /proc/sys/net/ipv4/ip_local_port_range");
    applicants job;
    expect_error([] { unique_id::create(test_options()); }, errc::limit_reached, {"ip_local_port_range"});
    future<communicator> root = job.join(0, 2);
    job.io.poll();
    future<communicator> second = job.join(1, 2);
    job.expect(second, errc::limit_reached, {"ip_local_port_range"});
  });
}

BOOST_FIXTURE_TEST_CASE(sites_and_the_network_outlast_a_split_and_a_recovery, applicants) {
  const network_model given{{200us, 3'000'000'000}, {20ms, 500'000'000}};
  std::vector<future<communicator>> pending;
  const auto await_all = [&] {
    std::vector<communicator> ranks;
    for (future<communicator>& each : std::exchange(pending, {})) ranks.push_back(await(each));
    for (const communicator& comm : ranks) BOOST_TEST((comm.stats().network == given));
    return ranks;
  };
  const auto sites_of = [](const communicator& comm) {
    std::string names;
    for (const peer_stats& each : comm.stats().peers) names += each.site;
    return names;
  };
  for (int rank = 0; rank < 4; ++rank) {
    options chosen = settings(rank, 4);
    chosen.transports = {transport::shm, transport::tcp};
    chosen.site = rank % 2 == 0 ? "a" : "b";
    chosen.network = given;
    pending.push_back(join(chosen));
  }
  std::vector<communicator> all = await_all();
  BOOST_TEST(sites_of(all[3]) == "abab");
  for (communicator& comm : all) pending.push_back(comm.async_split(comm.rank() / 3, -comm.rank()));
  std::vector<communicator> parts = await_all();
  BOOST_TEST(sites_of(parts[0]) == "aba");
  BOOST_TEST(sites_of(parts[3]) == "b");
  for (communicator& comm : all) {
    comm.abort("to recover");
    pending.push_back(comm.async_recover());
  }
  BOOST_TEST(sites_of(await_all()[1]) == "abab");
}

BOOST_AUTO_TEST_CASE(ranks_must_agree_on_what_they_say_of_the_network) {
  const auto check = [](const std::function<void(options&)>& change, const std::string& words) {
    applicants job;
    options odd = job.settings(1, 2);
    change(odd);
    std::array ranks{job.join(0, 2), job.join(odd)};
    for (future<communicator>& each : ranks) job.expect(each, errc::mismatch, {words});
  };
  check([](options& odd) { odd.site = "a"; }, "RONDO_SITE");
  check([](options& odd) { odd.network.emplace(); }, "50us,10Gbit/s");
  check([](options& odd) { odd.streams = 4; }, "RONDO_STREAMS=4");
  check([](options& odd) { odd.quorum = quorum::majority; }, "RONDO_QUORUM=majority");
  check([](options& odd) { odd.encrypt = true; }, "RONDO_ENCRYPT=1");
}

BOOST_AUTO_TEST_CASE(a_rank_may_start_before_the_roots_name_resolves) {
  in_network_namespace([] {
    cover_file("/etc/hosts", "127.0.0.1 localhost\n");
    applicants job;
    options settings = job.settings(1, 2);
    settings.root = "head-node:4000";
    future<communicator> early = job.join(settings);
    settings.rank = 0;
    future<communicator> root = job.join(settings);
    job.io.run_for(100ms);
    BOOST_TEST(!early.ready());
    std::ofstream("/etc/hosts", std::ios::app) << "127.0.1.1 head-node\n";
    job.expect_working_pair(early, root);
  });
}

BOOST_AUTO_TEST_CASE(only_listening_beyond_loopback_without_a_secret_warns) {
  in_network_namespace([] {
    add_interface("eth0", "10.0.0.1/24");
    for (const std::string root : {"127.0.0.1:4000", "localhost:4000", "[::1]:4000", "10.0.0.1:4000"}) {
      applicants job;
      std::array<future<communicator>, 2> ranks;
      for (const int rank : {0, 1}) {
        options settings = job.settings(rank, 2);
        settings.root = root;
        settings.secret = settings.socket_ifname = "";
        settings.transports = {transport::tcp};
        settings.port = {4001, 4001};
        ranks.at(rank) = job.join(settings);
      }
      while (!ranks[0].ready() || !ranks[1].ready()) job.io.run_one();
      const bool is_public = root.starts_with("10.");
      for (const std::uint16_t port : {4000, 4001}) {
        boost::system::error_code refused;
        std::ignore = asio::ip::tcp::socket(job.io).connect({asio::ip::make_address("10.0.0.1"), port}, refused);
        BOOST_TEST(!refused == is_public, root << ", port " << port);
      }
      job.expect_working_pair(ranks[0], ranks[1]);
      BOOST_TEST(job.log.size() == (is_public ? 2U : 0U));
    }
  });
}

BOOST_FIXTURE_TEST_CASE(the_first_deadline_lists_who_is_absent_on_all_who_came, applicants) {
  future<communicator> root = join(0, 7);
  future<communicator> patient = join(2, 7);
  options hurried = settings(6, 7);
  hurried.join_timeout = 3s;
  future<communicator> impatient = join(hurried);
  for (future<communicator>* each : {&impatient, &root, &patient})
    expect(*each, errc::timed_out, {"misses ranks 1, 3-5 of 7"});
}

BOOST_FIXTURE_TEST_CASE(a_missing_root_is_named_to_a_handler_too, applicants) {
  options hurried = settings(1, 2);
  hurried.join_timeout = 100ms;
  std::optional<failure> why;
  async_join(io.get_executor(), hurried, [&](error_code code, communicator comm) {
    BOOST_TEST((code == errc::timed_out && !comm.is_open()));
    why = comm.failure();
  });
  io.run();
  BOOST_TEST(why.value().message.find("rank 0") != std::string::npos, why.value().message);
}

BOOST_FIXTURE_TEST_CASE(conflicts_fail_all_who_joined, applicants) {
  const auto expect_conflict = [&](const options& odd, errc code, const std::vector<std::string>& words) {
    std::array all{join(0, 3), join(1, 3), join(odd)};
    expect(all[2], code, words);
    future<communicator> straggler = odd.rank == 2 ? std::move(all[1]) : join(2, 3);
    expect(straggler, code, words);
    expect(all[0], code, words);
  };
  expect_conflict(settings(1, 3), errc::duplicate_rank, {"rank 1 is claimed twice"});
  expect_conflict(settings(0, 3), errc::duplicate_rank, {"rank 0 is claimed twice"});
  expect_conflict(settings(2, 4), errc::mismatch, {"size", "rank 0", "has 3", "rank 2", "has 4"});
  options odd = settings(2, 3);
  odd.reproducible = true;
  expect_conflict(odd, errc::mismatch, {"RONDO_REPRODUCIBLE=0", "RONDO_REPRODUCIBLE=1"});
}

BOOST_FIXTURE_TEST_CASE(strangers_neither_delay_nor_fail_a_join, applicants) {
  future<communicator> root = join(0, 2);
  io.run_for(20ms);
  const asio::ip::tcp::endpoint port(
      asio::ip::address_v4::loopback(),
      address::parse(settings(0, 2).root.substr(0, settings(0, 2).root.find(','))).port());
  std::vector<asio::ip::tcp::socket> strangers;
  for (int i = 0; i < 30; ++i) {
    asio::ip::tcp::socket& stranger = strangers.emplace_back(io);
    stranger.connect(port);
    if (i % 3 > 0) asio::write(stranger, asio::buffer(std::string(i * 20, '\xff')));
    if (i % 3 < 2) continue;
    stranger.set_option(asio::socket_base::linger(true, 0));
    stranger.close();
  }
  options impostor = settings(1, 2);
  impostor.secret = "a guess";
  future<communicator> turned_away = join(impostor);
  expect(turned_away, errc::authentication_failed, {"cannot join"});
  future<communicator> honest = join(1, 2);
  expect_working_pair(root, honest);
}

BOOST_FIXTURE_TEST_CASE(a_rank_that_gave_up_leaves_its_place_to_its_successor, applicants) {
  future<communicator> root = join(0, 3);
  for (int round = 0; round < 2; ++round) {
    const future<communicator> fickle = join(1, 3);
    io.run_for(50ms);
  }
  io.run_for(10ms);
  std::array others{join(1, 3), join(2, 3)};
  BOOST_TEST(await(root).size() == 3);
}

BOOST_FIXTURE_TEST_CASE(cancelling_or_the_abort_flag_ends_a_join, applicants) {
  for (const int rank : {0, 1}) {
    asio::cancellation_signal signal;
    error_code seen;
    async_join(io.get_executor(), settings(rank, 2),
               asio::bind_cancellation_slot(signal.slot(), [&](error_code code, communicator) { seen = code; }));
    io.restart();
    io.run_for(10ms);
    signal.emit(asio::cancellation_type::terminal);
    io.run();
    BOOST_TEST(seen == errc::cancelled);

    options flagged = settings(rank, 2);
    flagged.abort_flag.emplace();
    future<communicator> pending = join(flagged);
    const std::jthread other([&] { flagged.abort_flag->set(); });
    expect(pending, errc::aborted, {"abort flag"});
    io.run();
  }
}

BOOST_FIXTURE_TEST_CASE(settings_that_cannot_work_are_named, applicants) {
  const auto expect_refusal = [&](auto change, const std::vector<std::string>& words) {
    options chosen = settings(0, 2);
    change(chosen);
    future<communicator> pending = join(chosen);
    expect(pending, errc::invalid_setting, words);
  };
  expect_refusal([](options& each) { each.root = ""; }, {"RONDO_ROOT"});
  expect_refusal([](options& each) { each.root = "localhost"; }, {"RONDO_ROOT=localhost", "no port"});
  expect_refusal([](options& each) { each.rank = 2; }, {"2"});
  expect_refusal([](options& each) { each.transports = {transport::ib}, each.ib_hca = "=none"; }, {"RONDO_TRANSPORT"});
  expect_refusal([](options& each) { each.reproducible = true, each.algorithm = algorithm::ring; },
                 {"ring", "RONDO_REPRODUCIBLE"});
}

BOOST_AUTO_TEST_SUITE_END()
