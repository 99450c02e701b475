// A sharded top-k search. Each process holds one shard, any of them takes a query, and all answer it. Shards may die,
// freeze and join while it runs:
//
//   export RONDO_SECRET=...
//   rondo-run -n 3 --keep-going search_server
//   curl localhost:8081/search/42
//   RONDO_ROOT=<a member's address, as printed> search_server --join --port 8090

#include "apps/common/program.hpp"
#include "apps/examples/http.hpp"

#include <algorithm>
#include <cinttypes>
#include <random>

namespace {

namespace asio = boost::asio;
namespace http = apps::http;
using std::chrono::milliseconds;
using std::chrono::steady_clock;

struct hit {
  std::uint64_t score;
  std::uint64_t shard;
  std::uint64_t document;

  friend auto operator<=>(const hit&, const hit&) = default;
};

// The best first.
using top_hits = std::array<hit, 5>;

struct query {
  // Tells this query's collective from all others.
  std::uint64_t key;
  std::uint64_t term;
};

}  // namespace

template <>
inline constexpr bool rondo::enable_element<top_hits> = true;
template <>
inline constexpr bool rondo::enable_element<query> = true;

namespace {

enum message_tag : std::uint64_t { query_tag, growth_tag };

top_hits best_of(const top_hits& left, const top_hits& right) {
  std::array<hit, 2 * std::tuple_size_v<top_hits>> both{};
  std::ranges::merge(left, right, both.begin(), std::greater());
  top_hits best{};
  std::copy_n(both.begin(), best.size(), best.begin());
  return best;
}

// Stands in for an index: a shard's documents follow from its id, and their scores are hashes.
top_hits search_shard(std::uint64_t shard, std::uint64_t documents, std::uint64_t term) {
  const auto mix = [](std::uint64_t value) { return (value ^ (value >> 31U)) * 0x9e37'79b9'7f4a'7c15U; };
  top_hits best{};
  for (std::uint64_t document = 0; document < documents; ++document) {
    const hit found{mix(mix(mix(shard) + document) + term) >> 32U, shard, document};
    if (found > best.back()) best = best_of(best, {found});
  }
  return best;
}

asio::awaitable<void> pause_briefly() {
  asio::steady_timer timer(co_await asio::this_coro::executor, milliseconds(10));
  co_await timer.async_wait(asio::use_awaitable);
}

struct settings {
  std::uint64_t documents = 1000;
  milliseconds patience{1000};
};

// The shards as one communicator has them. A recovery or a growth makes a new one.
class cluster {
 public:
  cluster(rondo::communicator joined, settings chosen) : comm(std::move(joined)), settings_(chosen) {}

  asio::awaitable<apps::response> search(std::uint64_t term) {
    const auto asked = std::make_shared<std::array<query, 1>>(std::array{query{keys_(), term}});
    const rondo::call_options soon{.deadline = deadline(), .tag = query_tag, .fail_alone = true};
    // If a send fails, the collective says which shard is missing.
    for (int rank = 0; rank < comm.size(); ++rank) {
      if (rank != comm.rank()) comm.async_send(*asked, rank, soon, [asked](rondo::error_code) {});
    }
    ++searches_;
    apps::response answer;
    try {
      const top_hits best = co_await answer_together(asked->front(), comm.rank());
      answer = {http::status::ok, describe(best)};
      failing_since_.reset();
    } catch (const rondo::error& trouble) {
      answer = {http::status::service_unavailable, trouble.what()};
      note_failure(trouble);
    }
    --searches_;
    co_return answer;
  }

  // Does what the other servers ask, until the communicator fails or closes.
  static asio::awaitable<void> serve_peers(std::shared_ptr<cluster> self) {
    while (self->comm.is_open()) {
      try {
        const rondo::message asked = co_await self->comm.async_recv_message({.tag = query_tag});
        asio::co_spawn(self->comm.get_executor(), self->answer_together(asked.as<query>()[0], asked.source()),
                       [self](const std::exception_ptr&, const top_hits&) {});
        continue;
      } catch (const rondo::error& trouble) {
        if (self->comm.is_open()) fmt::print(stderr, "a query was lost: {}\n", trouble.what());
      }
      co_await pause_briefly();
    }
  }

  // Only one server sees an applicant, but all must grow.
  static asio::awaitable<void> announce_applicant(std::shared_ptr<cluster> self) {
    co_await self->comm.async_wait_applicant();
    for (int rank = 0; rank < self->comm.size(); ++rank)
      co_await self->comm.async_send(rondo::buffer_view(), rank, {.tag = growth_tag});
  }

  // Closes once no server has a search left on it.
  static asio::awaitable<void> retire(std::shared_ptr<cluster> self) {
    while (self->searches_ > 0) co_await pause_briefly();
    co_await self->comm.async_barrier();
    co_await self->comm.async_close();
  }

  steady_clock::time_point deadline() const { return steady_clock::now() + settings_.patience; }

  rondo::communicator comm;

 private:
  // Queries reach the shards in different orders, so the key says which calls belong together.
  asio::awaitable<top_hits> answer_together(query asked, int root) {
    std::array<top_hits, 1> hits{search_shard(comm.member_id(comm.rank()), settings_.documents, asked.term)};
    co_await comm.async_reduce(hits, merge_, root, {.deadline = deadline(), .key = asked.key});
    co_return hits[0];
  }

  // One late answer fails one query. A shard that stays silent is left behind, by a recovery that it does not attend.
  void note_failure(const rondo::error& trouble) {
    if (!failing_since_) failing_since_ = steady_clock::now();
    if (steady_clock::now() - *failing_since_ >= settings_.patience) comm.abort(trouble.what());
  }

  std::string describe(const top_hits& best) const {
    std::string text = "shards";
    for (int rank = 0; rank < comm.size(); ++rank) text += fmt::format(" {:016x}", comm.member_id(rank));
    for (const hit& each : best) text += fmt::format("\n{} {:016x} {}", each.score, each.shard, each.document);
    return text;
  }

  settings settings_;
  rondo::reduction merge_ = rondo::reduction::of<top_hits>(best_of);
  std::mt19937_64 keys_{comm.member_id(comm.rank())};
  int searches_ = 0;
  std::optional<steady_clock::time_point> failing_since_;
};

asio::awaitable<rondo::communicator> successor_of(std::shared_ptr<cluster> old) {
  try {
    co_await old->comm.async_recv_message({.tag = growth_tag});
    rondo::communicator grown = co_await old->comm.async_grow();
    asio::co_spawn(grown.get_executor(), cluster::retire(old), asio::detached);
    co_return grown;
  } catch (const rondo::error& trouble) {
    fmt::print(stderr, "recovering: {}\n", trouble.what());
  }
  co_return co_await old->comm.async_recover({.deadline = old->deadline()});
}

asio::awaitable<apps::response> route(std::shared_ptr<cluster> shards, std::string target) {
  std::uint64_t term = 0;
  char excess = 0;
  if (std::sscanf(target.c_str(), "/search/%19" SCNu64 "%c", &term, &excess) != 1)
    co_return apps::response{http::status::not_found, "try /search/<number>"};
  co_return co_await shards->search(term);
}

asio::awaitable<bool> run_shard(rondo::options job, bool is_newcomer, std::uint16_t port, settings chosen) {
  const auto executor = co_await asio::this_coro::executor;
  asio::ip::tcp::acceptor door(executor, {asio::ip::address_v4::loopback(), port});
  auto joined = is_newcomer ? rondo::async_join_running(executor, job) : rondo::async_join(executor, job);
  const auto current = std::make_shared<std::shared_ptr<cluster>>(std::make_shared<cluster>(co_await joined, chosen));
  apps::router to_current = [current](std::string target) { return route(*current, std::move(target)); };
  asio::co_spawn(executor, apps::serve_http(std::move(door), std::move(to_current)), asio::detached);
  for (;;) {
    const rondo::communicator& comm = (*current)->comm;
    fmt::print("shard {:016x} is rank {} of {}, at {}\n", comm.member_id(comm.rank()), comm.rank(), comm.size(),
               comm.address_of(comm.rank()));
    std::fflush(stdout);
    asio::co_spawn(executor, cluster::serve_peers(*current), asio::detached);
    asio::co_spawn(executor, cluster::announce_applicant(*current), asio::detached);
    rondo::communicator next = co_await successor_of(*current);
    *current = std::make_shared<cluster>(std::move(next), chosen);
  }
}

}  // namespace

int main(int argc, char** argv) {
  constexpr const char* purpose = "Serves /search/<number> on 127.0.0.1, from shards that come and go.";
  return apps::guarded_main("search_server", purpose, argc, argv, [](CLI::App& app, auto parse) {
    settings chosen;
    std::uint16_t port = 8080;
    bool is_newcomer = false;
    app.option_defaults()->always_capture_default();
    app.add_option("--port", port, "Rank r listens at this port plus r, and a newcomer at this port");
    app.add_option("--documents", chosen.documents, "How many each shard has")->check(CLI::Range(5, 100'000'000));
    unsigned patience = 1000;
    app.add_option("--patience-ms", patience, "Milliseconds that a query waits for the shards")
        ->check(CLI::PositiveNumber);
    app.add_flag("--join", is_newcomer, "Join the running job that RONDO_ROOT names any members of");
    parse();
    chosen.patience = milliseconds(patience);
    const rondo::options job = rondo::options::from_environment();
    return apps::run_alone(run_shard(job, is_newcomer, port + (is_newcomer ? 0 : job.rank), chosen));
  });
}
