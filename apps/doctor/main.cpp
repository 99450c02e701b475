// Examines a host, or every pair of a job's ranks. It uses only sends and receives, and reports through rank 0, which
// every rank has reached already: a collective might need the very link that is blocked.

#include "apps/common/program.hpp"
#include "apps/doctor/host.hpp"
#include "apps/doctor/report.hpp"

#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <algorithm>

namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using std::chrono::steady_clock;
using seconds = std::chrono::duration<double>;
using doctor::finding;

constexpr std::size_t greeting_bytes = std::size_t{64} << 10U;
constexpr std::size_t most_bytes = std::size_t{16} << 20U;
constexpr rondo::call_options with_rank_0{.tag = 1};

class examination {
 public:
  examination(rondo::communicator comm, seconds patience) : comm_(std::move(comm)), patience_(patience) {}

  // In round r, the ranks whose sum is r modulo the size examine each other.
  asio::awaitable<bool> run() {
    std::vector<finding> pairs;
    for (int round = 0; round < comm_.size(); ++round) {
      co_await hear_from_rank_0(true);
      finding own{comm_.rank(), (round + comm_.size() - comm_.rank()) % comm_.size()};
      if (own.peer != own.rank) co_await examine(own);
      co_await tell_rank_0(own, pairs);
    }
    const bool looks_healthy = comm_.rank() != 0 || doctor::report(pairs, comm_.stats());
    const bool healthy = co_await hear_from_rank_0(looks_healthy);
    // What is stuck on a blocked link would hold up a close.
    if (is_stuck_) comm_.abort("one of its links is blocked");
    if (comm_.is_open()) co_await comm_.async_close();
    co_return healthy;
  }

 private:
  asio::awaitable<bool> hear_from_rank_0(bool news) {
    std::array<std::uint8_t, 1> word{static_cast<std::uint8_t>(news)};
    if (comm_.rank() != 0) co_await comm_.async_recv(word, 0, with_rank_0);
    for (int rank = 1; comm_.rank() == 0 && rank < comm_.size(); ++rank)
      co_await comm_.async_send(word, rank, with_rank_0);
    co_return word[0] != 0;
  }

  asio::awaitable<void> tell_rank_0(finding told, std::vector<finding>& pairs) {
    const rondo::buffer_view bytes(&told, sizeof told, rondo::dtype::uint8);
    if (comm_.rank() != 0) co_await comm_.async_send(bytes, 0, with_rank_0);
    for (int rank = 0; comm_.rank() == 0 && rank < comm_.size(); ++rank) {
      if (rank != 0) co_await comm_.async_recv(bytes, rank, with_rank_0);
      if (told.rank < told.peer) pairs.push_back(told);
    }
  }

  asio::awaitable<void> examine(finding& pair) {
    pair.blocked = !co_await greet(pair.peer);
    is_stuck_ = is_stuck_ || pair.blocked;
    if (pair.blocked) co_return;

    std::array<double, 21> trips{};
    for (double& trip : trips) trip = co_await round_trip(pair.peer, 8);
    std::ranges::sort(trips);
    pair.latency_seconds = trips[trips.size() / 2] / 2;

    co_await measure_bandwidth(pair);
    const rondo::peer_stats stats = comm_.stats().peers[pair.peer];
    pair.link = stats.link.value();
    pair.streams = stats.streams;
    stats.link_reason.copy(pair.reason.data(), pair.reason.size() - 1);
  }

  // Ever larger messages, until the lower rank finds that they take long enough to tell. A pair that is slower than its
  // path goes on while it gains rate or streams. The first new stream takes about five messages to come.
  asio::awaitable<void> measure_bandwidth(finding& pair) {
    const double long_enough = std::max(0.25, 32 * pair.latency_seconds);
    const double expected = expected_bytes_per_second(pair.peer);
    double since_gain = 0;
    int most_streams = 0;
    // The size of the next message, or 0.
    std::array<std::uint64_t, 1> next{2 * greeting_bytes};
    while (const std::size_t bytes = next[0]) {
      const double trip = co_await round_trip(pair.peer, bytes);
      const double rate = 2 * static_cast<double>(bytes) / trip;
      const int streams = comm_.stats().peers[pair.peer].streams;
      since_gain = rate > 1.15 * pair.bytes_per_second || streams > most_streams ? 0 : since_gain + trip;
      most_streams = std::max(most_streams, streams);
      pair.bytes_per_second = std::max(pair.bytes_per_second, rate);
      if (bytes < most_bytes && trip < long_enough) {
        next[0] *= 2;
      } else if (pair.bytes_per_second > 0.7 * expected || since_gain > 12 * long_enough) {
        next[0] = 0;
      }
      rondo::future<void> agreed =
          pair.rank < pair.peer ? comm_.async_send(next, pair.peer) : comm_.async_recv(next, pair.peer);
      co_await agreed;
    }
  }

  // 0 for a link that cannot add streams.
  double expected_bytes_per_second(int peer) const {
    const rondo::stats job = comm_.stats();
    const rondo::peer_stats& own = job.peers[comm_.rank()];
    if (job.peers[peer].streams == 0 || own.site.empty()) return 0;
    const rondo::network_path& path =
        job.peers[peer].site == own.site ? job.network.within_site : job.network.between_sites;
    return static_cast<double>(path.bits_per_second) / 8;
  }

  // A deadline would fail the job, and the other pairs are still to be examined. The greeting fills whole packets,
  // so that a path which drops only large ones counts as blocked too.
  asio::awaitable<bool> greet(int peer) {
    rondo::future<void> greeted =
        rondo::when_all(comm_.async_send(std::span(greetings_).first(greeting_bytes), peer, unhurried_),
                        comm_.async_recv(std::span(greetings_).last(greeting_bytes), peer, unhurried_));
    asio::steady_timer pause(comm_.get_executor());
    for (const steady_clock::time_point began = steady_clock::now();
         !greeted.ready() && steady_clock::now() - began < patience_;) {
      pause.expires_after(1ms);
      co_await pause.async_wait(asio::use_awaitable);
    }
    if (!greeted.ready()) {
      greeted.detach();
      co_return false;
    }
    co_await greeted;
    co_return true;
  }

  asio::awaitable<double> round_trip(int peer, std::size_t bytes) {
    const std::span message = std::span(payload_).first(bytes);
    const steady_clock::time_point began = steady_clock::now();
    if (comm_.rank() < peer) co_await comm_.async_send(message, peer);
    co_await comm_.async_recv(message, peer);
    if (comm_.rank() > peer) co_await comm_.async_send(message, peer);
    co_return seconds(steady_clock::now() - began).count();
  }

  std::vector<std::uint8_t> greetings_ = std::vector<std::uint8_t>(2 * greeting_bytes);
  std::vector<std::uint8_t> payload_ = std::vector<std::uint8_t>(most_bytes);
  rondo::communicator comm_;
  seconds patience_;
  rondo::call_options unhurried_{.deadline = steady_clock::now() + 24h};
  bool is_stuck_ = false;
};

asio::awaitable<bool> examine_job(rondo::options settings, seconds patience) {
  rondo::communicator comm = co_await rondo::async_join(co_await asio::this_coro::executor, settings);
  examination all_pairs(std::move(comm), patience);
  co_return co_await all_pairs.run();
}

}  // namespace

int main(int argc, char** argv) {
  constexpr const char* purpose =
      "Alone, lists this host's interfaces, RDMA devices, GPUs and limits.\n"
      "Run on every rank of a job, shows its sites, and each pair's link, latency, bandwidth and streams.\n"
      "The exit status is 1 if a pair is blocked or slow.";
  return apps::guarded_main("rondo-doctor", purpose, argc, argv, [](CLI::App& app, auto parse) {
    double patience = 5;
    const apps::job_flags job(app);
    app.add_option("--patience", patience, "Seconds after which a silent pair counts as blocked")
        ->check(CLI::Range(0.001, 3600.0))
        ->capture_default_str();
    parse();

    rondo::options defaults;
    defaults.join_timeout = 30s;
    const rondo::options settings = job.options(defaults);
    if (settings.size > 1) return apps::run_alone(examine_job(settings, seconds(patience)));
    doctor::describe_host(settings);
    return true;
  });
}
