// Trouble on the network between real processes. The last rank is on a host of its own, and causes it with nft.

#include "net/socket/system_calls.hpp"
#include "test/support/drill.hpp"
#include "test/support/network_namespace.hpp"
#include "test/support/skip.hpp"

#include <boost/test/unit_test.hpp>
#include <fmt/core.h>

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <thread>

BOOST_AUTO_TEST_SUITE(outages_test)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::test;
using namespace std::chrono_literals;

options far_options(std::chrono::milliseconds unreachable_timeout = 12s) {
  options settings = test_options();
  settings.transports.push_back(transport::tcp);
  settings.unreachable_timeout = unreachable_timeout;
  settings.network = network_model();
  return settings;
}

void across_hosts(int size, const options& settings,
                  const std::function<asio::awaitable<void>(communicator&, drill&)>& body) {
  in_network_namespace([&] {
    drill job(size, settings);
    job.move_last_rank_away();
    job.run([&](communicator& comm) { return body(comm, job); });
  });
}

// Drops the packets to and from this host that match.
void drop_packets(std::string_view match = "") {
  run_command(fmt::format(R"(nft 'add table inet cut
      add chain inet cut in {{ type filter hook input priority 0; }}
      add chain inet cut out {{ type filter hook postrouting priority 0; }}
      add rule inet cut in {0} drop
      add rule inet cut out {0} drop')",
                          match));
}

std::vector<int> open_connections() {
  std::vector<int> found;
  for (int file = 3; file < 256; ++file) {
    tcp_info status{};
    socklen_t size = sizeof status;
    if (::getsockopt(file, IPPROTO_TCP, TCP_INFO, &status, &size) == 0 && status.tcpi_state == TCP_ESTABLISHED)
      found.push_back(file);
  }
  return found;
}

asio::awaitable<void> checked_sum(communicator& comm, int salt = 0) {
  std::vector<int> data(500'000);
  for (int index = 0; int& each : data) each = salt + comm.rank() + index++;
  co_await comm.async_all_reduce(data, sum);
  const int size = comm.size();
  for (int index = 0; const int each : data)
    if (each != (size * (salt + index++)) + (size * (size - 1) / 2)) require(false, "the sum is wrong");
}

asio::awaitable<void> until_logged(const drill& job, std::string words) {
  while (job.log().find(words) == std::string::npos) co_await pause_for(5ms);
}

asio::awaitable<void> reset_now_and_then(communicator& comm, drill& job) {
  for (int round = 0; round < 12; ++round) {
    std::vector<int> data(500'000, round);
    future<void> pending = comm.async_all_reduce(data, sum);
    co_await pause_for(1ms * (round % 3));
    // Connecting to no address resets a connection. All of them go at first, so that control is among them.
    const sockaddr nowhere{.sa_family = AF_UNSPEC};
    for (int index = 0; const int file : open_connections()) {
      if (comm.rank() == round % 3 && (round < 3 || index++ % 3 == round / 3 % 3))
        require(::connect(file, &nowhere, sizeof nowhere) == 0, "no reset");
    }
    co_await pending;
    require(std::ranges::count(data, 3 * round) == std::ssize(data), "the sum is wrong");
    co_await checked_sum(comm, round);
  }
  co_await until_logged(job, "mended the control link to");
  require(comm.stats().links_mended > 0, "nothing was counted");
  co_await comm.async_barrier();
}

BOOST_AUTO_TEST_CASE(resets_are_mended_unseen) {
  for (const bool encrypts : {false, true}) {
    options settings = far_options();
    settings.encrypt = encrypts;
    settings.streams = 3;
    across_hosts(3, settings, reset_now_and_then);
  }
}

BOOST_AUTO_TEST_CASE(an_outage_is_survived_with_a_warning_when_busy_when_idle_and_before_a_link_is_open) {
  for (const int state : {0, 1, 2}) {
    across_hosts(2, far_options(), [state](communicator& comm, drill& job) -> asio::awaitable<void> {
      if (state != 2) co_await checked_sum(comm);
      co_await job.meet();
      if (comm.rank() == 1) drop_packets();
      co_await job.meet();
      std::vector<int> data(100'000, 1);
      std::optional<future<void>> pending;
      if (state != 1) pending = comm.async_all_reduce(data, sum);
      co_await until_logged(job, job.name(1 - comm.rank()) + " has been silent");
      co_await job.meet();
      if (comm.rank() == 1) run_command("nft flush ruleset");
      if (pending) co_await *pending;
      require(!pending || std::ranges::count(data, 2) == std::ssize(data), "the sum is wrong");
      co_await checked_sum(comm);
    });
  }
}

BOOST_AUTO_TEST_CASE(connections_that_a_firewall_has_forgotten_are_replaced) {
  across_hosts(2, far_options(), [](communicator& comm, drill& job) -> asio::awaitable<void> {
    co_await checked_sum(comm);
    co_await job.meet();
    if (comm.rank() == 1) {
      run_command(R"(nft 'add table inet wall; add chain inet wall in { type filter hook input priority 0; }'
          ss -Htn state established | sed -E 's/.*:([0-9]+) +[^ ]+:([0-9]+).*/\1 \2/' | while read -r own other; do
            nft "add rule inet wall in tcp sport $other tcp dport $own drop"
          done)");
    }
    co_await job.meet();
    co_await checked_sum(comm);
    require(comm.stats().links_mended > 0, "the firewall stopped nothing");
  });
}

// Opens a data link between `peer` and the last rank, and then lets only the older connections of that rank through.
asio::awaitable<void> block_an_idle_data_link(communicator& comm, drill& job, int peer) {
  const int last = comm.size() - 1;
  std::string spared;
  for (const int file : open_connections()) {
    spared += fmt::format("{0} . {1}, {1} . {0},", detail::local_address_of(file).port(),
                          detail::peer_address_of(file).port());
  }
  co_await job.meet();
  std::vector<int> data(1);
  // The reply tells the last rank's kernel that the message has arrived.
  if (comm.rank() == last) {
    co_await comm.async_send(data, peer);
    co_await comm.async_recv(data, peer);
  } else if (comm.rank() == peer) {
    co_await comm.async_recv(data, last);
    co_await comm.async_send(data, last);
  }
  co_await job.meet();
  if (comm.rank() == last) drop_packets(fmt::format("tcp sport . tcp dport != {{ {} }}", spared));
}

BOOST_AUTO_TEST_CASE(an_idle_data_link_that_cannot_be_mended_is_reported) {
  across_hosts(2, far_options(4s), [](communicator& comm, drill& job) -> asio::awaitable<void> {
    co_await block_an_idle_data_link(comm, job, 0);
    const failure why = co_await failure_of(comm.async_wait_failure());
    require(why.code == errc::unreachable && why.message.find("firewall") != std::string::npos, why.message);
  });
}

BOOST_AUTO_TEST_CASE(but_not_if_its_peer_has_closed) {
  // Ranks 2 and 5 are no control neighbours, so the goodbye of one does not reach the other.
  across_hosts(6, far_options(4s), [](communicator& comm, drill& job) -> asio::awaitable<void> {
    co_await block_an_idle_data_link(comm, job, 2);
    if (comm.rank() == 5) co_return;
    co_await pause_for(5s);
    std::vector<int> data(1);
    if (comm.rank() == 2) co_await comm.async_send(data, 0);
    if (comm.rank() == 0) co_await comm.async_recv(data, 2);
  });
}

BOOST_AUTO_TEST_CASE(a_path_that_loses_only_large_packets_is_named) {
  across_hosts(2, far_options(4s), [](communicator& comm, drill& job) -> asio::awaitable<void> {
    if (comm.rank() == 1) drop_packets("meta length gt 1000");
    co_await job.meet();
    // The sender's call succeeds, so only it can tell.
    std::vector<int> data(1000);
    co_await failure_of(comm.async_broadcast(data, 0));
    const failure why = co_await failure_of(comm.async_wait_failure());
    job.expect(why, errc::unreachable, {1}, {job.name(0), job.name(1), "MTU"});
  });
}

BOOST_AUTO_TEST_CASE(a_rank_that_is_killed_on_another_host_is_named_without_waiting_for_the_timeout) {
  for (const bool encrypts : {false, true}) {
    options settings = far_options(1h);
    settings.encrypt = encrypts;
    in_network_namespace([&] {
      drill job(4, settings);
      job.move_last_rank_away();
      job.run([&](communicator& comm) -> asio::awaitable<void> {
        co_await checked_sum(comm);
        co_await job.meet();
        if (comm.rank() == 3) job.die();
        const failure why = co_await failure_of(comm.async_wait_failure());
        job.expect(why, errc::rank_died, {3}, {job.name(3)});
      });
      job.print_delay("killed on another host");
    });
  }
}

BOOST_AUTO_TEST_CASE(a_rank_whose_address_goes_with_it_is_dead_and_is_not_waited_for) {
  options settings = far_options(4s);
  settings.timeout = 1h;
  across_hosts(3, settings, [](communicator& comm, drill& job) -> asio::awaitable<void> {
    co_await checked_sum(comm);
    co_await job.meet();
    if (comm.rank() == 2) {
      drop_packets("tcp flags syn");
      job.die();
    }
    const failure why = co_await failure_of(comm.async_wait_failure());
    job.expect(why, errc::rank_died, {2}, {job.name(2) + " died"});
    comm = co_await comm.async_recover();
    require(comm.size() == 2, "the survivors are wrong");
  });
}

BOOST_AUTO_TEST_CASE(a_close_that_cannot_deliver_what_was_sent_fails) {
  across_hosts(2, far_options(3s), [](communicator& comm, drill& job) -> asio::awaitable<void> {
    co_await comm.async_barrier();
    co_await job.meet();
    if (comm.rank() == 1) drop_packets();
    co_await job.meet();
    std::vector<int> data(10);
    failure why = co_await failure_of(comm.async_broadcast(data, 0));
    if (comm.rank() == 0) why = co_await failure_of(comm.async_close());
    job.expect(why, errc::unreachable, {1 - comm.rank()}, {job.name(1 - comm.rank()) + " is unreachable"});
  });
}

BOOST_AUTO_TEST_CASE(closing_waits_until_a_busy_host_has_what_was_sent) {
  across_hosts(2, far_options(), [](communicator& comm, drill& job) -> asio::awaitable<void> {
    co_await comm.async_barrier();
    co_await job.meet();
    if (comm.rank() == 1) std::this_thread::sleep_for(2500ms);
    // More than the receiver's kernel takes, and enough to be acknowledged, which would reset a closed connection.
    std::vector<int> data(200'000, comm.rank() == 0 ? 7 : 0);
    co_await comm.async_broadcast(data, 0);
    require(std::ranges::count(data, 7) == std::ssize(data), "the data was lost");
  });
}

void recover_with_a_late_leader(int size, rlim_t descriptors) {
  drill job(size, test_options());
  job.run([&](communicator& comm) -> asio::awaitable<void> {
    const rlimit few{descriptors, descriptors};
    require(::setrlimit(RLIMIT_NOFILE, &few) == 0, "the limit was not set");
    co_await failure_of(comm.async_barrier());
    if (comm.rank() == 9) job.die();
    const failure why = co_await failure_of(comm.async_wait_failure());
    if (comm.rank() == 0) co_await pause_for(500ms);
    const int old_rank = comm.rank();
    comm = co_await comm.async_recover();
    require(comm.size() == size - 1, fmt::format("rank {} has lost a living rank", old_rank));
    co_await comm.async_barrier();
    job.expect(why, errc::rank_died, {9}, {});
  });
  job.print_delay(fmt::format("from a death to a barrier of the other {} ranks", size - 1));
}

BOOST_AUTO_TEST_CASE(a_large_job_recovers_within_few_descriptors_although_its_leader_is_late) {
  recover_with_a_late_leader(is_sanitized ? 12 : 64, 100);
}

BOOST_AUTO_TEST_CASE(a_strict_majority_gives_no_credit_for_deaths) {
  options settings = test_options();
  settings.quorum = quorum::majority;
  drill job(2, settings);
  job.run([&](communicator& comm) -> asio::awaitable<void> {
    co_await job.meet();
    if (comm.rank() == 1) job.die();
    co_await failure_of(comm.async_wait_failure());
    failure why;
    try {
      co_await comm.async_recover();
    } catch (const error& refusal) {
      why = refusal.failure();
    }
    job.expect(why, errc::no_quorum, {}, {"RONDO_QUORUM=majority"});
  });
}

BOOST_AUTO_TEST_SUITE_END()

// It is outside the suite, since naming a suite runs its disabled cases too.
BOOST_AUTO_TEST_CASE(recovery_of_512_ranks, *boost::unit_test::disabled()) {
  outages_test::recover_with_a_late_leader(512, 100);
}
