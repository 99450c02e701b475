#include "test/support/local_job.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>

#include <future>
#include <thread>

namespace rondo::test {
namespace {

asio::awaitable<void> play(communicator comm, const rank_body& body) {
  co_await body(comm);
  if (comm.is_open()) co_await comm.async_close();
}

asio::awaitable<void> join_and_play(options settings, const rank_body& body) {
  communicator comm = co_await async_join(co_await asio::this_coro::executor, settings);
  co_await play(std::move(comm), body);
}

void run_threads(asio::io_context& io, int threads) {
  std::vector<std::jthread> helpers(threads - 1);
  for (std::jthread& helper : helpers) helper = std::jthread([&] { io.run(); });
  io.run();
}

// One rank's failure makes the others fail too, so all are shown.
void rethrow_all(std::vector<std::future<void>>& ranks) {
  std::string troubles;
  for (std::future<void>& rank : ranks) {
    try {
      rank.get();
    } catch (const std::exception& trouble) {
      troubles += "\n  rank " + std::to_string(&rank - ranks.data()) + ": " + trouble.what();
    }
  }
  require(troubles.empty(), troubles);
}

}  // namespace

options test_options(transport link) {
  options settings;
  settings.transports = {link};
  settings.socket_ifname = "=lo";
  settings.join_timeout = settings.timeout = std::chrono::minutes(2);
  return settings;
}

void run_coroutine(asio::awaitable<void> body, int threads) {
  asio::io_context io;
  std::future<void> result = asio::co_spawn(asio::make_strand(io), std::move(body), asio::use_future);
  run_threads(io, threads);
  result.get();
}

void on_one_context(int size, const options& settings, const rank_body& body, int threads) {
  asio::io_context io;
  std::vector<std::future<void>> ranks;
  future<void> started = async_join_local(io.get_executor(), size, settings).then([&](std::vector<communicator> all) {
    for (communicator& comm : all)
      ranks.push_back(asio::co_spawn(asio::make_strand(io), play(std::move(comm), body), asio::use_future));
  });
  run_threads(io, threads);
  started.get();
  rethrow_all(ranks);
}

void on_threads(int size, const options& settings, const rank_body& body) {
  const unique_id id = unique_id::create(settings);
  std::vector<std::future<void>> ranks(size);
  for (int rank = 0; rank < size; ++rank) {
    ranks[rank] = std::async(std::launch::async,
                             [&, rank] { run_coroutine(join_and_play(id.options_for(rank, size, settings), body)); });
  }
  rethrow_all(ranks);
}

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

asio::awaitable<failure> failure_of(future<void> pending) {
  try {
    co_await pending;
    co_return failure();
  } catch (const error& trouble) {
    co_return trouble.failure();
  }
}

future<void> start_request(communicator& comm, const detail::request& what) {
  using detail::verb;
  switch (what.verb) {
    case verb::all_reduce: return comm.async_all_reduce(what.input, what.output, what.op, what.options);
    case verb::broadcast: return comm.async_broadcast(what.input, what.output, what.rank, what.options);
    case verb::reduce: return comm.async_reduce(what.input, what.output, what.op, what.rank, what.options);
    case verb::reduce_scatter: return comm.async_reduce_scatter(what.input, what.output, what.op, what.options);
    case verb::all_gather: return comm.async_all_gather(what.input, what.output, what.options);
    case verb::gather: return comm.async_gather(what.input, what.output, what.rank, what.options);
    case verb::scatter: return comm.async_scatter(what.input, what.output, what.rank, what.options);
    case verb::all_to_all: return comm.async_all_to_all(what.input, what.output, what.options);
    case verb::scan: return comm.async_scan(what.input, what.output, what.op, what.options);
    case verb::exclusive_scan: return comm.async_exclusive_scan(what.input, what.output, what.op, what.options);
    case verb::gather_v: return comm.async_gather_v(what.input, what.output, what.counts, what.rank, what.options);
    case verb::scatter_v: return comm.async_scatter_v(what.input, what.output, what.counts, what.rank, what.options);
    case verb::reduce_scatter_v:
      return comm.async_reduce_scatter_v(what.input, what.output, what.counts, what.op, what.options);
    case verb::all_gather_v: return comm.async_all_gather_v(what.input, what.output, what.counts, what.options);
    case verb::all_to_all_v:
      return comm.async_all_to_all_v(what.input, what.counts, what.output, what.output_counts, what.options);
    case verb::send: return comm.async_send(what.input, what.rank, what.options);
    case verb::recv: return comm.async_recv(what.output, what.rank, what.options);
    case verb::barrier: return comm.async_barrier(what.options);
    default: throw std::logic_error("no public function takes this request");
  }
}

asio::awaitable<void> pause_for(std::chrono::milliseconds time) {
  asio::steady_timer timer(co_await asio::this_coro::executor, time);
  co_await timer.async_wait(asio::use_awaitable);
}

}  // namespace rondo::test
