// An HTTP server that answers requests while it all-reduces with its peers, all on one thread.
//
//   GET /rounds            how many all-reduces have finished
//   GET /sum/<id>/<value>  the sum of the values that all servers were given for <id>, which serves once

#include "apps/common/program.hpp"
#include "apps/examples/http.hpp"

#include <boost/asio/signal_set.hpp>

#include <cinttypes>
#include <future>
#include <set>

namespace {

namespace asio = boost::asio;
namespace http = apps::http;
using apps::response;
using asio::use_awaitable;
using asio::ip::tcp;
using std::chrono::milliseconds;

struct server {
  std::vector<float> input;
  std::vector<float> output;
  rondo::communicator comm;
  milliseconds patience{};
  std::atomic<std::uint64_t> rounds = 0;
  std::atomic<bool> asked_to_stop = false;
  std::mutex mutex;
  std::set<std::uint64_t> used_ids;

  // A key may serve again only once every server's call with it has completed, which no one server can know.
  bool claim(std::uint64_t id) {
    const std::lock_guard lock(mutex);
    return used_ids.insert(id).second;
  }
};

// Requests reach the servers in different orders, so the key says which calls belong together. If a client skips a
// server, only that key fails.
asio::awaitable<response> sum_across_servers(server& self, std::uint64_t id, std::int32_t own) {
  std::array<std::int64_t, 1> total{own};
  try {
    co_await self.comm.async_all_reduce(total, rondo::sum,
                                        {.deadline = std::chrono::steady_clock::now() + self.patience, .key = id});
  } catch (const rondo::error& trouble) {
    const std::vector<rondo::culprit>& missing = trouble.failure().culprits;
    if (self.comm.failure() || missing.empty()) co_return response{http::status::bad_gateway, trouble.what()};
    co_return response{http::status::gateway_timeout, fmt::format("rank {} has no such request", missing[0].rank)};
  }
  co_return response{http::status::ok, std::to_string(total[0])};
}

asio::awaitable<response> answer(server& self, std::string target) {
  if (target == "/rounds") co_return response{http::status::ok, std::to_string(self.rounds)};
  std::uint64_t id = 0;
  std::int32_t value = 0;
  char excess = 0;
  if (std::sscanf(target.c_str(), "/sum/%19" SCNu64 "/%9" SCNd32 "%c", &id, &value, &excess) != 2)
    co_return response{http::status::not_found, "try /rounds or /sum/<id>/<value>"};
  if (!self.claim(id)) co_return response{http::status::conflict, "that id has been used"};
  co_return co_await sum_across_servers(self, id, value);
}

// All-reduces until any server is asked to stop.
asio::awaitable<void> work(server& self, milliseconds pause) {
  rondo::communicator votes = co_await self.comm.async_split(0, 0);
  asio::steady_timer timer(co_await asio::this_coro::executor);
  for (std::array<int, 1> stop{}; stop[0] == 0; ++self.rounds) {
    stop[0] = self.asked_to_stop ? 1 : 0;
    // Order matters only within a communicator: half of the ranks start these two the other way round.
    rondo::future<void> voted;
    if (self.comm.rank() % 2 == 0) voted = votes.async_all_reduce(stop, rondo::max);
    rondo::future<void> summed = self.comm.async_all_reduce(self.input, self.output, rondo::sum);
    if (!voted.valid()) voted = votes.async_all_reduce(stop, rondo::max);
    co_await rondo::when_all(std::move(summed), std::move(voted));
    if (self.output.back() != static_cast<float>(self.comm.size())) throw std::runtime_error("the sum is wrong");
    timer.expires_after(pause);
    co_await timer.async_wait(use_awaitable);
  }
  co_await rondo::when_all(votes.async_close(), self.comm.async_close());
}

}  // namespace

int main(int argc, char** argv) {
  constexpr const char* purpose =
      "Serves /rounds and /sum/<id>/<value> on 127.0.0.1 while it all-reduces, until any rank gets SIGINT or SIGTERM.";
  return apps::guarded_main("http_server", purpose, argc, argv, [](CLI::App& app, auto parse) {
    std::uint16_t port = 8080;
    std::uint64_t bytes = std::uint64_t{16} << 20U;
    unsigned threads = 1;
    unsigned pause = 0;
    unsigned patience = 5000;
    const apps::job_flags job(app);
    app.option_defaults()->always_capture_default();
    app.add_option("--port", port, "Rank r listens at this port plus r");
    app.add_option("--bytes", bytes, "The size of each all-reduce")->transform(apps::byte_count());
    app.add_option("--pause", pause, "Milliseconds between all-reduces");
    app.add_option("--patience-ms", patience, "Milliseconds that a /sum waits for the other servers");
    app.add_option("--threads", threads, "How many threads run the io_context")->check(CLI::Range(1, 256));
    parse();
    rondo::options settings = job.options();
    settings.size = std::max(settings.size, 1);

    asio::io_context io;
    const std::size_t count = std::max<std::uint64_t>(bytes / sizeof(float), 1);
    server self{std::vector(count, 1.0F), std::vector(count, 0.0F), {}, milliseconds(patience)};
    tcp::acceptor door(io, {asio::ip::address_v4::loopback(), static_cast<std::uint16_t>(port + settings.rank)});
    std::optional<asio::signal_set> signals;

    const auto finish = [&](const std::exception_ptr& thrown) {
      io.stop();
      if (thrown) std::rethrow_exception(thrown);
    };
    const auto start = [&]() -> asio::awaitable<void> {
      self.comm = co_await rondo::async_join(io.get_executor(), settings);
      signals.emplace(io, SIGINT, SIGTERM).async_wait([&](rondo::error_code, int) { self.asked_to_stop = true; });
      apps::router route = [&self](std::string target) { return answer(self, std::move(target)); };
      asio::co_spawn(io, apps::serve_http(std::move(door), std::move(route)), finish);
      co_await work(self, milliseconds(pause));
    };
    asio::co_spawn(io, start(), finish);

    std::vector<std::future<void>> helpers(threads - 1);
    for (std::future<void>& helper : helpers) helper = std::async(std::launch::async, [&] { io.run(); });
    io.run();
    for (std::future<void>& helper : helpers) helper.get();
    return true;
  });
}
