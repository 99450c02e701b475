#include "test/support/drill.hpp"
#include "test/support/scratch_folder.hpp"

#include <boost/property_tree/json_parser.hpp>
#include <boost/test/unit_test.hpp>
#include <fmt/core.h>

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

BOOST_AUTO_TEST_SUITE(observing_test)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::test;
using namespace std::chrono_literals;

BOOST_AUTO_TEST_CASE(waiting_time_points_at_the_slow_peer) {
  for (const transport link : {transport::shm, transport::tcp}) {
    options settings = test_options(link);
    settings.algorithm = algorithm::one_shot;
    on_one_context(4, settings, [](communicator& comm) -> asio::awaitable<void> {
      std::array<int, 4> data{};
      co_await comm.async_all_reduce(data, sum);
      const std::vector<peer_stats> before = comm.stats().peers;
      if (comm.rank() == 2) co_await pause_for(500ms);
      co_await comm.async_all_reduce(data, sum);
      std::vector<peer_stats> peers = comm.stats().peers;
      for (int rank = 0; rank < comm.size(); ++rank) peers[rank].waited -= before[rank].waited;
      const auto slowest = std::ranges::max_element(peers, {}, &peer_stats::waited) - peers.begin();
      if (comm.rank() != 2) BOOST_TEST(slowest == 2);
    });
  }
}

struct traced {
  scratch_folder scratch;
  std::string folder = scratch.path();
  options settings = test_options();

  traced() { settings.trace = folder + "/run.json"; }

  // The value at `path` of each event called `name`, joined by `|`. It throws unless the file is JSON.
  std::string events(const std::string& file, const std::string& name, const std::string& path) const {
    boost::property_tree::ptree all;
    read_json(folder + "/" + file, all);
    std::string values;
    for (const auto& [key, event] : all) {
      if (event.get("name", "") == name) values += (values.empty() ? "" : "|") + event.get(path, "");
    }
    return values;
  }
};

BOOST_FIXTURE_TEST_CASE(each_rank_traces_all_its_communicators_in_a_file_of_its_own, traced) {
  const rank_body body = [](communicator& comm) -> asio::awaitable<void> {
    communicator reversed = co_await comm.async_split(0, -comm.rank());
    std::array<int, 3> data{};
    co_await when_all(comm.async_barrier(), reversed.async_barrier());
    future<void> moved = comm.rank() == 0 ? comm.async_send(data, 1) : comm.async_recv(data, 0);
    co_await moved;
    co_await failure_of(comm.async_broadcast(data, 99));
    co_await reversed.async_close();
  };
  on_one_context(2, settings, body);
  on_one_context(2, settings, body);
  for (const char* file : {"run.0.json", "run.0-2.json"}) {
    BOOST_TEST(events(file, "thread_name", "args.name") == "as rank 0 of 2|as rank 1 of 2");
    BOOST_TEST(events(file, "split", "args.call") == "split #0");
    BOOST_TEST(events(file, "barrier", "ph") == "X|X");
    BOOST_TEST(events(file, "send", "ph") == "b|e");
    BOOST_TEST(events(file, "broadcast", "ph") == "");
  }
  BOOST_TEST(events("run.1.json", "recv", "args.call") == "recv of 3 x int32 from rank 0 with tag 0|");
}

BOOST_FIXTURE_TEST_CASE(keyed_collectives_and_cancelled_receives_are_slices_that_may_overlap, traced) {
  on_one_context(2, settings, [](communicator& comm) -> asio::awaitable<void> {
    const call_options keyed{.key = 7};
    co_await comm.async_barrier(keyed);
    std::array<int, 1> data{};
    const future<void> dropped = comm.async_recv(data, 1 - comm.rank());
  });
  BOOST_TEST(events("run.0.json", "barrier", "ph") == "b|e");
  BOOST_TEST(events("run.0.json", "recv", "args.failed") == "true|");
}

BOOST_FIXTURE_TEST_CASE(a_call_that_ran_is_traced_whatever_its_error, traced) {
  settings.message_limit = 8;
  on_one_context(2, settings, [](communicator& comm) -> asio::awaitable<void> {
    std::vector<int> data(100'000);
    co_await failure_of(comm.async_broadcast(data, 99));
    if (comm.rank() == 0) co_await failure_of(comm.async_send(data, 1));
    if (comm.rank() == 1) co_await failure_of(comm.async_recv_message().then([](const message&) {}));
    co_await comm.async_barrier();
  });
  BOOST_TEST(events("run.0.json", "broadcast", "ph") == "");
  BOOST_TEST(events("run.0.json", "send", "args.failed") == "true|");
  BOOST_TEST(events("run.1.json", "recv", "args.failed") == "true|");
}

BOOST_FIXTURE_TEST_CASE(a_death_leaves_whole_traces_that_tell_of_it, traced) {
  drill job(2, settings);
  job.run([&](communicator& comm) -> asio::awaitable<void> {
    for (int round = 0; round < 500; ++round) co_await comm.async_barrier();
    future<void> last = comm.rank() == 0 ? comm.async_barrier() : future<void>();
    co_await job.meet();
    if (comm.rank() == 1) job.die();
    co_await failure_of(std::move(last));
  });
  BOOST_TEST(events("run.0.json", "barrier", "args.failed").ends_with("false|true"));
  BOOST_TEST(events("run.0.json", "failure", "args.diagnosis").starts_with(job.name(1) + " died"));
  BOOST_TEST(events("run.1.json", "barrier", "args.call").starts_with("barrier #0|barrier #1|"));
}

BOOST_FIXTURE_TEST_CASE(no_reason_for_an_abort_breaks_the_trace, traced) {
  on_one_context(1, settings, [](communicator& comm) -> asio::awaitable<void> {
    comm.abort("\"\\\n\xff");
    co_return;
  });
  BOOST_TEST(events("run.0.json", "failure", "args.diagnosis").ends_with("aborted: \"\\??"));
}

BOOST_FIXTURE_TEST_CASE(a_full_disk_ends_the_trace_and_not_the_job, traced) {
  drill job(1, settings);
  job.run([&](communicator& comm) -> asio::awaitable<void> {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit small{40'000, 40'000};
    ::setrlimit(RLIMIT_FSIZE, &small);
    for (int round = 0; round < 1000; ++round) co_await comm.async_barrier();
    require(job.log().starts_with("the trace ends here"), "there was no warning");
  });
  BOOST_TEST(events("run.0.json", "barrier", "ph").starts_with("X|X"));
}

BOOST_FIXTURE_TEST_CASE(a_join_that_finds_no_job_leaves_no_trace, traced) {
  settings.join_timeout = 20ms;
  const auto join_alone = [&]() -> asio::awaitable<void> {
    const unique_id id = unique_id::create(settings);
    co_await async_join(co_await asio::this_coro::executor, id.options_for(1, 2, settings));
  };
  BOOST_CHECK_THROW(run_coroutine(join_alone()), error);
  BOOST_TEST(std::filesystem::is_empty(folder));
}

BOOST_FIXTURE_TEST_CASE(a_path_that_cannot_be_written_fails_the_join, traced) {
  settings.trace = folder + "/missing/run.json";
  const std::string expected =
      fmt::format("RONDO_TRACE={}: creating {}/missing/run.0.json: No such file or directory", settings.trace, folder);
  BOOST_CHECK_EXCEPTION(on_one_context(1, settings, {}), error, [&](const error& refusal) {
    return refusal.code() == errc::invalid_setting && refusal.what() == expected;
  });
}

BOOST_AUTO_TEST_SUITE_END()
