#include "net/ib/path_trial.hpp"

#include "runtime/async/task_group.hpp"
#include "runtime/settings/units.hpp"
#include "runtime/verbs/completion_service.hpp"

#include <algorithm>

namespace rondo::detail {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t largest_packet = 4096;
constexpr std::byte trial_pattern{0xa5};
// An adapter sends again after 67 ms, so this has time for seven tries.
constexpr int trial_timeout = 14;
constexpr clock::duration time_to_answer = 500ms;
// The kernel gives a neighbour as long.
constexpr clock::duration time_to_connect = 3s;

}  // namespace

path_trial::path_trial(std::span<const port_pair> pairs, const rail_maker& make_rail, options settings)
    : settings_(std::move(settings)), attempts_(pairs.size()) {
  settings_.ib_timeout = trial_timeout;
  auto pair = pairs.begin();
  for_each_alive([&](attempt& each) {
    const rail& made =
        each.trial_rail.emplace(make_rail(*pair++, {.largest_message = largest_packet, .depth = 1}, completions_));
    const pinned_block& memory =
        each.memory.emplace(2 * largest_packet, std::span(&made, 1), pinned_block::access::remote_write);
    std::ranges::fill(memory.bytes().last(largest_packet), trial_pattern);
    made.queues().post_receive(0);
    each.own = {.address = made.address(), .memory = memory.grant()};
  });
}

void path_trial::for_each_alive(const std::function<void(attempt&)>& step) {
  for (attempt& each : attempts_) {
    try {
      if (each.is_alive()) step(each);
    } catch (const error& trouble) {
      each.own.trouble = trouble.failure();
    }
  }
}

// Each wait is for the adapters alone, so that a peer whose process is busy does not pass for a dead end.
asio::awaitable<std::vector<std::optional<failure>>> path_trial::run(socket& connection, clock::duration& budget) {
  co_await exchange_reports(connection);
  co_await connect(budget);
  co_await exchange_reports(connection);
  for_each_alive([](attempt& each) {
    const remote_buffer target{each.peer.memory.address, each.peer.memory.keys[0]};
    each.trial_rail->write(each.memory->bytes().last(largest_packet), each.memory->region(), target);
    each.trial_rail->announce({immediate::purpose::message_in_ring}, target);
  });
  co_await wait_for(&attempt::is_acknowledged, "a trial write got no answer");
  co_await exchange_reports(connection);
  co_await wait_for(&attempt::has_arrived, "the peer's trial write was acknowledged, but did not show");
  co_await exchange_reports(connection);

  std::vector<std::optional<failure>> verdicts;
  verdicts.reserve(attempts_.size());
  for (const attempt& each : attempts_)
    verdicts.push_back(each.own.trouble || !each.peer.trouble ? each.own.trouble : at_other_end(*each.peer.trouble));
  co_return verdicts;
}

asio::awaitable<void> path_trial::exchange_reports(socket& connection) {
  std::vector<trial_report> reports(attempts_.size());
  std::ranges::transform(attempts_, reports.begin(), &attempt::own);
  const std::vector<trial_report> heard = co_await exchange_messages(connection, reports);
  if (heard.size() != reports.size()) raise(errc::protocol_error, "the peer has tried other RDMA ports");
  for (std::size_t index = 0; index < heard.size(); ++index) attempts_[index].peer = heard[index];
}

asio::awaitable<void> path_trial::connect(clock::duration& budget) {
  for (attempt& each : attempts_) {
    if (!each.is_alive()) continue;
    const time_point began = clock::now();
    try {
      if (budget <= 0s)
        raise(errc::rdma_failed, "{}: not tried, since other ports had used up the time", each.trial_rail->name());
      co_await each.trial_rail->connect(each.peer.address, settings_, time_to_connect / std::ssize(attempts_));
    } catch (const error& trouble) {
      each.own.trouble = trouble.failure();
      budget -= clock::now() - began;
    }
  }
}

asio::awaitable<void> path_trial::wait_for(bool attempt::* event, std::string_view otherwise) {
  const time_point deadline = clock::now() + time_to_answer;
  for (;;) {
    const bool is_late = clock::now() >= deadline;
    bool is_waiting = false;
    for_each_alive([&](attempt& each) {
      poll(each);
      if (each.*event) return;
      if (is_late)
        raise(errc::rdma_failed, "{}: {} in {}", each.trial_rail->name(), otherwise, format_duration(time_to_answer));
      is_waiting = true;
    });
    if (!is_waiting) co_return;
    co_await verbs::completion_service::async_wait(completions_, deadline);
  }
}

void path_trial::poll(attempt& each) {
  verbs::queue_pair& queues = each.trial_rail->queues();
  for (const ibv_wc& completion : queues.poll()) {
    // The request that failed tells more than the receive that was flushed with it.
    const bool is_receive = verbs::queue_pair::is_receive(completion);
    if (is_receive && completion.status == IBV_WC_WR_FLUSH_ERR) continue;
    if (completion.status != IBV_WC_SUCCESS) throw error(queues.diagnose(completion, "a trial write"));
    (is_receive ? each.has_arrived : each.is_acknowledged) = true;
    if (is_receive && (immediate_of(completion).kind != immediate::purpose::message_in_ring ||
                       std::ranges::count(each.memory->bytes(), trial_pattern) != 2 * largest_packet)) {
      raise(errc::rdma_failed, "{}: the peer's trial write arrived garbled", each.trial_rail->name());
    }
  }
}

}  // namespace rondo::detail
