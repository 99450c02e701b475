#include "net/bootstrap/probe.hpp"

#include "net/ib/ports.hpp"
#include "net/socket/tcp_status.hpp"
#include "runtime/errors/raise.hpp"
#include "runtime/settings/validate.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <algorithm>

namespace rondo::detail {
namespace {

using namespace std::chrono_literals;

enum class probe_request : std::uint8_t { echo, flood };

// As many as a link may have, so that neither a socket's buffer nor a cap on one flow passes for the path's rate.
constexpr int flooded_connections = max_streams;
constexpr int most_rate_samples = 16;
constexpr std::size_t flood_piece = std::size_t{128} << 10U;

struct probe_state {
  explicit probe_state(const asio::any_io_executor& strand) : changed(strand) {}

  strand_event changed;
  /// Empty until the first connection has measured it, or has failed: then it is 0.
  std::optional<std::chrono::microseconds> round_trip;
  std::uint64_t bytes_received = 0;
};

// The kernel's figure leaves out how long a busy peer takes to answer. Echoes give it more samples, while they are
// cheap.
asio::awaitable<std::chrono::microseconds> least_round_trip(socket& line) {
  const time_point enough = clock::now() + 20ms;
  for (int echoes = 0;
       echoes < 8 && clock::now() < enough && tcp_status::of(line.native_handle()).least_round_trip < 5ms; ++echoes) {
    co_await send_message(line, probe_request::echo);
    co_await receive_message<probe_request>(line);
  }
  co_return tcp_status::of(line.native_handle()).least_round_trip;
}

asio::awaitable<void> run_connection(std::shared_ptr<switchboard> board, probe_order order,
                                     std::shared_ptr<probe_state> state, bool is_first) {
  socket line;
  std::chrono::microseconds round_trip{};
  try {
    line = co_await board->dial(order.target, switchboard::probe_group, socket_type::bootstrap);
    if (is_first) round_trip = co_await least_round_trip(line);
  } catch (const error& trouble) {
    board->log().debug("the path from {} was not measured: {}", order.target.host, trouble.what());
  }
  if (is_first) {
    state->round_trip = round_trip;
    state->changed.notify();
  }
  if (!order.measures_rate) co_return;
  // The flood would hold up the echoes.
  while (!state->round_trip) co_await sleep_until(clock::now() + 1ms);
  co_await send_message(line, probe_request::flood);
  for (std::vector<std::byte> piece(flood_piece);;) {
    co_await line.async_wait(socket::wait_type::read);
    std::size_t received = 0;
    line.progress_recv(piece, received);
    state->bytes_received += received;
    co_await asio::post(board->strand(), asio::use_awaitable);
  }
}

// TCP speeds up with each round trip, so this waits until two of them have brought no gain.
asio::awaitable<std::uint64_t> settled_rate(std::shared_ptr<probe_state> state) {
  std::vector<std::uint64_t> samples(3);
  std::uint64_t best = 0;
  for (int taken = 0, flat = 0; taken < most_rate_samples && flat < 2; ++taken) {
    const time_point began = clock::now();
    state->bytes_received = 0;
    co_await sleep_until(began + std::max<clock::duration>(*state->round_trip, 10ms));
    const std::uint64_t rate = state->bytes_received * 8'000'000 / ((clock::now() - began) / 1us);
    flat = best > 0 && rate < best + (best / 4) ? flat + 1 : 0;
    best = std::max(best, rate);
    samples[taken % samples.size()] = rate;
  }
  std::ranges::sort(samples);
  co_return samples[1];
}

std::uint64_t rdma_rate(const options& settings) try {
  if (settings.encrypt ||
      std::ranges::find(settings.transports, transport::ib) >= std::ranges::find(settings.transports, transport::tcp))
    return 0;
  std::uint64_t fastest = 0;
  for (const ib_port& port : usable_ports(settings)) fastest = std::max(fastest, port.address.bits_per_second);
  return fastest;
} catch (const error&) {
  return 0;
}

}  // namespace

asio::awaitable<probe_result> run_probe(std::shared_ptr<switchboard> board, probe_order order) {
  const auto state = std::make_shared<probe_state>(board->strand());
  scoped_task_group connections(board->strand());
  for (int number = 0; number < (order.measures_rate ? flooded_connections : 1); ++number)
    connections.spawn(run_connection(board, order, state, number == 0));
  if (!state->round_trip) co_await state->changed.wait(clock::now() + std::chrono::milliseconds(order.patience_ms));

  probe_result found{static_cast<std::uint32_t>(state->round_trip.value_or(0us).count())};
  if (!order.measures_rate || found.round_trip_us == 0) co_return found;
  found.bits_per_second = co_await settled_rate(state);
  found.rdma_bits_per_second = rdma_rate(board->settings());
  co_return found;
}

asio::awaitable<void> answer_probe(socket caller) {
  while (co_await receive_message<probe_request>(caller) == probe_request::echo)
    co_await send_message(caller, probe_request::echo);
  // The caller hangs up when it has seen enough.
  const std::vector<std::byte> piece(flood_piece);
  for (const time_point at_most = clock::now() + 30s; clock::now() < at_most;) {
    co_await caller.async_send(piece);
    co_await asio::post(caller.get_executor(), asio::use_awaitable);
  }
}

}  // namespace rondo::detail
