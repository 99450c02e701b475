// Whole jobs over this host's RDMA device.

#include "test/support/rdma.hpp"

#include "net/shm/memory_file.hpp"
#include "test/support/collective_case.hpp"
#include "test/support/drill.hpp"
#include "test/support/network_namespace.hpp"
#include "test/support/two_hosts.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/test/unit_test.hpp>
#include <fmt/core.h>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <numeric>

BOOST_AUTO_TEST_SUITE(rdma_test)

namespace asio = boost::asio;
using namespace rondo;
using namespace rondo::test;
using namespace std::chrono_literals;

constexpr std::size_t mebibyte = std::size_t{1} << 20U;

bool has(std::string_view text, std::string_view words) { return text.find(words) != std::string_view::npos; }

std::size_t status_of_process(std::string_view field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) {
  }
  std::size_t value = 0;
  require(static_cast<bool>(status >> value), "the kernel does not show " + std::string(field));
  return value;
}

std::size_t pinned_bytes() { return status_of_process("VmPin:") * 1024; }

bool may_pin(std::size_t bytes) {
  rlimit limit{};
  if (::getuid() == 0 || (::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur >= bytes)) return true;
  skip(fmt::format("RLIMIT_MEMLOCK is under {} bytes", bytes));
  return false;
}

transport link_to_next(const communicator& comm) {
  return comm.stats().peers.at((comm.rank() + 1) % comm.size()).link.value();
}

// Each rank sends to the next, and checks what it gets from the one before.
asio::awaitable<void> shift(communicator& comm, std::span<int> data) {
  const int previous = (comm.rank() + comm.size() - 1) % comm.size();
  std::iota(data.begin(), data.end(), comm.rank());
  std::vector<int> received(data.size());
  co_await when_all(comm.async_send(data, (comm.rank() + 1) % comm.size()), comm.async_recv(received, previous));
  int expected = previous;
  require(std::ranges::all_of(received, [&](int value) { return value == expected++; }), "a message is garbled");
}

asio::awaitable<void> shift(communicator& comm, std::size_t count) {
  std::vector<int> data(count);
  co_await shift(comm, data);
}

asio::awaitable<failure> all_reduce_until_it_fails(communicator& comm) {
  std::vector<float> data(50'000);
  failure why;
  while (!why.code) why = co_await failure_of(comm.async_all_reduce(data, sum));
  co_return why;
}

// Two ranks on a context that the test runs by hand.
struct two_ranks {
  two_ranks() {
    future<std::vector<communicator>> joined = async_join_local(io->get_executor(), 2, test_options(transport::ib));
    while (!joined.ready()) io->run_one();
    ranks = joined.get();
    std::array word{0};
    transfer(word);
  }

  void transfer(std::span<const int> data) {
    std::vector<int> received(data.size());
    future<void> done = when_all(ranks[0].async_send(data, 1), ranks[1].async_recv(received, 0));
    while (!done.ready()) io->run_one();
    done.get();
    BOOST_TEST(std::ranges::equal(data, received));
  }

  std::optional<asio::io_context> io{std::in_place};
  std::vector<communicator> ranks;
};

BOOST_AUTO_TEST_CASE(every_collective_matches_the_reference_on_2_to_4_ranks) {
  if (!has_rdma() || !may_pin(64 * mebibyte)) return;
  for (const int size : {2, 3, 4}) {
    dice random(size);
    std::vector<collective_case> cases;
    for (const detail::collective kind : all_collectives) {
      for (const std::uint64_t most : {8, 1500}) cases.emplace_back(random, kind, dtype::int64, sum, size, most);
    }
    const rank_body body = [&](communicator& comm) -> asio::awaitable<void> {
      for (const collective_case& each : cases) {
        const detail::request what = each.request_of(comm.rank());
        // Odd ranks send without a copy.
        const registration input = comm.register_buffer(comm.rank() % 2 == 1 ? what.input : const_buffer_view());
        const registration output = comm.register_buffer(comm.rank() % 2 == 1 ? what.output : buffer_view());
        co_await start_request(comm, what);
      }
      co_await comm.async_barrier();
      std::vector<int> ones(150'000, 1);
      co_await comm.async_all_reduce(ones, sum);
      require(std::ranges::count(ones, size) == std::ssize(ones), "a sum of many chunks is wrong");
      for (const std::size_t count : std::array{1, 2000, 150'000}) co_await shift(comm, count);
      require(link_to_next(comm) == transport::ib, "the link is not RDMA");
    };
    size == 3 ? on_one_context(size, test_options(transport::ib), body, 2)
              : on_threads(size, test_options(transport::ib), body);
    for (const collective_case& each : cases) {
      for (int rank = 0; rank < size; ++rank) {
        const std::string fault = each.fault_of(rank) + each.difference(rank, 0);
        BOOST_TEST(fault.empty(), each.describe() << ": " << fault);
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(memory_is_pinned_from_its_first_send_until_its_owner_lets_go) {
  if (!has_rdma() || !may_pin(16 * mebibyte)) return;
  const std::size_t at_first = pinned_bytes();
  {
    two_ranks job;
    BOOST_TEST(pinned_bytes() - at_first <= 2 * (128U << 10U));
    std::vector<int> plain(mebibyte / 4, 7);
    job.transfer(plain);
    const std::size_t for_links = pinned_bytes();
    job.transfer(plain);
    BOOST_TEST(pinned_bytes() == for_links);
    {
      const registration promise = job.ranks[0].register_buffer(plain);
      shared_buffer<int> allocated = job.ranks[0].allocate<int>(mebibyte / 4);
      BOOST_TEST(pinned_bytes() == for_links);
      job.transfer(std::span(plain).subspan(3, 5000));
      job.transfer(allocated);
      BOOST_TEST(pinned_bytes() >= for_links + (2 * mebibyte));
    }
    BOOST_TEST(pinned_bytes() == for_links);

    // Dropped in the middle of a transfer, whose remaining chunks are then copied.
    std::vector<int> large(mebibyte, 9);
    std::vector<int> received(large.size());
    auto promise = std::make_unique<registration>(job.ranks[0].register_buffer(large));
    future<void> done = when_all(job.ranks[0].async_send(large, 1), job.ranks[1].async_recv(received, 0));
    while (pinned_bytes() == for_links && !done.ready()) job.io->run_one();
    BOOST_TEST(pinned_bytes() > for_links);
    promise.reset();
    while (!done.ready()) job.io->run_one();
    done.get();
    BOOST_TEST((received == large && pinned_bytes() == for_links));
  }
  BOOST_TEST(pinned_bytes() == at_first);
}

BOOST_AUTO_TEST_CASE(waiting_takes_no_thread_and_no_polling) {
  if (!has_rdma()) return;
  two_ranks job;
  std::array word{0};
  future<void> received = job.ranks[1].async_recv(word, 0);
  job.io->run_for(300ms);
  // Polling would take thousands of turns. The watchdog takes a few.
  BOOST_TEST(job.io->run_for(500ms) < 20U);
  BOOST_TEST(status_of_process("Threads:") <= (is_sanitized ? 2U : 1U));
  const std::array news{5};
  future<void> done = when_all(std::move(received), job.ranks[0].async_send(news, 1));
  while (!done.ready()) job.io->run_one();
  done.get();
  BOOST_TEST(word[0] == 5);
}

BOOST_AUTO_TEST_CASE(a_context_can_be_destroyed_in_the_middle_of_a_transfer) {
  if (!has_rdma()) return;
  const std::size_t at_first = pinned_bytes();
  two_ranks job;
  constexpr std::size_t length = 1024 * mebibyte;
  // Too long for one turn, and its pages cost nothing until they are touched.
  const detail::mapping memory = detail::mapping::of_file(detail::create_memory_file("test", 2 * length).get(),
                                                          2 * length, detail::mapping::access::read_write);
  const std::span data(memory.data(), length);
  const std::span received(memory.data() + length, length);
  data.front() = data.back() = std::byte{1};
  future<void> sending = job.ranks[0].async_send(data, 1);
  future<void> receiving = job.ranks[1].async_recv(received, 0);
  while (received.front() == std::byte{0}) job.io->run_one();
  job.io.reset();
  BOOST_CHECK_THROW(receiving.get(), error);
  BOOST_TEST((received.back() == std::byte{0} && pinned_bytes() == at_first));
}

BOOST_AUTO_TEST_CASE(a_forked_child_holds_nothing_of_the_device_and_ends_nothing) {
  if (!has_rdma()) return;
  const auto holdings = [] {
    int count = 0;
    std::error_code closed;
    for (const auto& file : std::filesystem::directory_iterator("/proc/self/fd"))
      count += has(std::filesystem::read_symlink(file, closed).string(), "infiniband");
    std::ifstream mappings("/proc/self/maps");
    for (std::string line; std::getline(mappings, line);) count += has(line, "/dev/infiniband");
    return count;
  };
  two_ranks job;
  std::vector<int> data(10'000, 1);
  auto promise = std::make_unique<registration>(job.ranks[0].register_buffer(data));
  job.transfer(data);
  BOOST_TEST(holdings() > 0);
  const pid_t child = ::fork();
  if (child == 0) {
    promise.reset();
    job.ranks.clear();
    ::_exit(holdings());
  }
  // With the child alive or not, the adapter must see what the parent writes.
  std::ranges::fill(data, 2);
  job.transfer(data);
  int status = -1;
  ::waitpid(child, &status, 0);
  BOOST_TEST(status == 0);
  job.transfer(data);
}

BOOST_AUTO_TEST_CASE(a_killed_rank_is_named_and_the_rest_recover) {
  if (!has_rdma()) return;
  drill job(3, test_options(transport::ib));
  job.run([&](communicator& comm) -> asio::awaitable<void> {
    shared_buffer<int> data = comm.allocate<int>(50'000);
    co_await shift(comm, data);
    co_await comm.async_all_reduce(data, sum);
    co_await job.meet();
    if (comm.rank() == 1) {
      job.leave_a_child();
      job.die();
    }
    const failure why = co_await all_reduce_until_it_fails(comm);
    job.expect(why, errc::rank_died, {1}, {job.name(1) + " died"});
    comm = co_await comm.async_recover();
    co_await shift(comm, data);
    require(comm.size() == 2 && link_to_next(comm) == transport::ib, "the survivors are not on RDMA");
  });
}

// Three cables. The first leads nowhere at either end, and each of the others is a rail of its own.
struct two_rails_and_a_decoy {
  two_rails_and_a_decoy() {
    run_command("ip link add a0 type veth peer name nowhere0 && ip link set nowhere0 up");
    run_command("ip link add b0 type veth peer name nowhere1 && ip link set nowhere1 up");
    for (const int rail : {1, 2}) run_command(fmt::format("ip link add a{0} type veth peer name b{0}", rail));
    for (const std::string name : ports) {
      run_command(
          fmt::format("echo 1 > /proc/sys/net/ipv4/conf/{0}/accept_local && ip link set {0} mtu 9000 up && "
                      "ip address add 10.9.{1}.{2}/24 dev {0}",
                      name, name[1], name[0] == 'a' ? 1 : 2));
    }
    for (const char* const name : ports) {
      run_command(
          fmt::format("until ip link show {0} | grep -q 'state UP'; do sleep 0.1; done; "
                      "rdma link add {0} type rxe netdev {0}",
                      name));
    }
  }
  two_rails_and_a_decoy(const two_rails_and_a_decoy&) = delete;
  two_rails_and_a_decoy& operator=(const two_rails_and_a_decoy&) = delete;
  ~two_rails_and_a_decoy() { run_command("for each in a0 b0 a1 a2; do ip link delete $each; done"); }

  static constexpr std::array ports{"a0", "b0", "a1", "b1", "a2", "b2"};
};

BOOST_AUTO_TEST_CASE(an_all_reduce_finds_its_rail_past_a_decoy_and_outlives_each_port) {
  if (!has_rdma()) return;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
  if (std::getenv("RXE_INTERFACE") == nullptr) return skip("only in rxe-vm may ports be added and taken down");
  const two_rails_and_a_decoy cables;
  {
    two_hosts crossed(with_fallback(), [](options& settings) { settings.ib_hca = "b2"; }, "a1");
    crossed.all_reduce(10);
    BOOST_TEST(crossed.runs_on(0, "no pair of ports works"), crossed.link_of(0).link_reason);
  }
  two_hosts hosts;
  hosts.all_reduce(10);
  const char first = hosts.runs_on(0, "on a1") ? '1' : '2';
  const char second = first == '1' ? '2' : '1';
  const auto is_on = [&](char rail) {
    return hosts.runs_on(0, fmt::format("on a{} port", rail)) && hosts.runs_on(1, fmt::format("on b{} port", rail));
  };
  BOOST_TEST((is_on(first) && hosts.log.empty()), hosts.link_of(0).link_reason << hosts.log);

  hosts.all_reduce(4 * mebibyte, [&] { run_command(fmt::format("ip link set a{} down", first)); });
  BOOST_TEST((is_on(second) && has(hosts.log, "mended the data link")), hosts.log);
  hosts.all_reduce(4 * mebibyte, [&] { run_command(fmt::format("ip link set b{} down", second)); });
  BOOST_TEST((hosts.link_of(0).link == transport::tcp), hosts.log);
}

// Root may lock any amount, so it becomes nobody.
void with_memlock_limit(rlim_t bytes, const std::function<void()>& body) {
  drill(1, test_options()).run_processes([&](const options&) {
    constexpr uid_t nobody = 65534;
    const rlimit limit{bytes, bytes};
    require(::setrlimit(RLIMIT_MEMLOCK, &limit) == 0 && (::getuid() != 0 || ::setuid(nobody) == 0), "no limit is set");
    body();
  });
}

BOOST_AUTO_TEST_CASE(a_memlock_limit_too_low_for_a_link_is_shown) {
  if (!has_rdma()) return;
  with_memlock_limit(16384, [] {
    constexpr std::string_view words = " bytes (RLIMIT_MEMLOCK is 16384 bytes";
    options settings = test_options(transport::ib);
    on_one_context(2, settings, [&](communicator& comm) -> asio::awaitable<void> {
      const failure why = co_await failure_of(comm.async_barrier());
      require(why.code == errc::limit_reached && has(why.message, words), why.message);
    });

    std::string log;
    settings.log_sink = [&](log_level, std::string_view text) { log += text; };
    settings.transports.push_back(transport::tcp);
    on_one_context(2, settings, [&](communicator& comm) -> asio::awaitable<void> {
      co_await shift(comm, 1000);
      require(link_to_next(comm) == transport::tcp && has(log, words), log);
    });
  });
}

BOOST_AUTO_TEST_CASE(ranks_that_dial_each_other_pin_their_link_once) {
  if (!has_rdma()) return;
  // Room for two ends, and not for three.
  with_memlock_limit(100 << 10, [] {
    on_one_context(2, test_options(transport::ib), [](communicator& comm) -> asio::awaitable<void> {
      co_await comm.async_barrier();
      require(link_to_next(comm) == transport::ib, "the link is not RDMA");
    });
  });
}

BOOST_AUTO_TEST_CASE(a_buffer_beyond_the_memlock_limit_is_copied) {
  if (!has_rdma()) return;
  with_memlock_limit(8 * mebibyte, [] {
    std::string log;
    options settings = test_options(transport::ib);
    settings.log_sink = [&](log_level, std::string_view text) { log += text; };
    on_one_context(2, settings, [&](communicator& comm) -> asio::awaitable<void> {
      co_await shift(comm, 1);
      shared_buffer<int> data = comm.allocate<int>(4 * mebibyte);
      co_await shift(comm, std::span(data).first(100'000));
    });
    require(has(log, "through a copy") && has(log, "16777216 bytes (RLIMIT_MEMLOCK is 8388608 bytes"), log);
  });
}

BOOST_AUTO_TEST_SUITE_END()
