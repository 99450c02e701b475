#include "net/ib/ib_handshake.hpp"

#include "net/ib/path_trial.hpp"
#include "net/socket/system_calls.hpp"
#include "net/socket/take_stream.hpp"
#include "runtime/async/task_group.hpp"
#include "runtime/os/per_process.hpp"

#include <algorithm>

namespace rondo::detail {
namespace {

using namespace std::chrono_literals;

// A trial has shown that the next hop exists, so it is worth waiting for.
constexpr clock::duration time_to_connect_link = 10s;
constexpr clock::duration longest_silence_while_mending = 5s;

template <class Step>
auto result_of(Step step) -> step_result<decltype(step())> {
  try {
    return {std::nullopt, step()};
  } catch (const error& caught) {
    return {caught.failure()};
  }
}

std::optional<failure> either_trouble(const std::optional<failure>& own, const std::optional<failure>& peers) {
  return own || !peers ? own : at_other_end(*peers);
}

}  // namespace

ib_handshake::ib_handshake(ib_resources& resources, socket connection, std::optional<local_position> position,
                           bool is_mending)
    : resources_(resources),
      connection_(std::move(connection)),
      position_(position),
      since_(is_mending ? clock::now() : time_point::min()) {}

asio::awaitable<std::unique_ptr<link>> ib_handshake::run() {
  // A link that is being mended can dial again, perhaps by a route that works.
  if (since_ != time_point::min()) keep_alive(connection_.native_handle(), longest_silence_while_mending);
  for (bool is_retry = false;; is_retry = true) {
    co_await exchange_ports();
    const std::vector<port_pair> rails = co_await find_rails();
    const std::optional<failure> trouble = co_await connect(rails);
    if (!trouble) break;
    if (is_retry || trouble->code == errc::limit_reached) throw error(*trouble);
    // The ports, or the paths between them, may have changed since they were examined.
    since_ = clock::now();
  }
  keep_alive(connection_.native_handle());
  link_->start(take_stream(std::move(connection_)).take_descriptor());
  co_return std::move(link_);
}

asio::awaitable<void> ib_handshake::exchange_ports() {
  const port_offer own = result_of([&] {
    own_ports_ = resources_.ports(since_);
    own_addresses_.resize(own_ports_.size());
    std::ranges::transform(own_ports_, own_addresses_.begin(), &ib_port::address);
    return own_addresses_;
  });
  port_offer peers = co_await exchange_messages(connection_, own);
  if (const std::optional<failure> trouble = either_trouble(own.trouble, peers.trouble)) throw error(*trouble);
  check_ports(peers.value);
  peer_addresses_ = std::move(peers.value);
}

asio::awaitable<std::vector<port_pair>> ib_handshake::find_rails() {
  for (;;) {
    asio::awaitable<rail_choice> choosing = position_ ? announce_choice(*position_) : hear_choice();
    rail_choice next = co_await std::move(choosing);
    if (!next.is_trial) co_return std::move(next.pairs);
    co_await try_pairs(next.pairs);
    turn_.reset();
  }
}

asio::awaitable<rail_choice> ib_handshake::announce_choice(local_position position) {
  auto& known = per_process<path_memory>();
  step_result<rail_choice> own;
  for (;;) {
    own =
        result_of([&] { return choose_rails(own_addresses_, peer_addresses_, position, known, since_, clock::now()); });
    if (own.value.is_trial) turn_ = known.try_take_turn(clock::now());
    if (turn_ || !own.value.is_trial) break;
    co_await sleep_until(clock::now() + 10ms);
  }
  co_await send_message(connection_, own);
  if (own.trouble) throw error(*own.trouble);
  co_return std::move(own.value);
}

asio::awaitable<rail_choice> ib_handshake::hear_choice() {
  step_result<rail_choice> heard = co_await receive_message<step_result<rail_choice>>(connection_);
  if (heard.trouble) throw error(at_other_end(*heard.trouble));
  for (port_pair& pair : heard.value.pairs) std::swap(pair.own, pair.peer);
  check_choice(heard.value, own_addresses_, peer_addresses_);
  co_return std::move(heard.value);
}

asio::awaitable<void> ib_handshake::try_pairs(std::span<const port_pair> pairs) {
  const auto make_rail = [&](port_pair pair, ib_shape shape, verbs::completion_set& completions) {
    shape.longest_write = std::min(own_addresses_[pair.own].longest_write, peer_addresses_[pair.peer].longest_write);
    return resources_.make_rail(own_ports_[pair.own], peer_addresses_[pair.peer], shape, completions);
  };
  path_trial trial(pairs, make_rail, resources_.settings());
  const std::vector<std::optional<failure>> verdicts = co_await trial.run(connection_, time_left_for_failures_);
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    const std::optional<failure>& trouble = verdicts[index];
    // A shortage says nothing of the path.
    if (trouble && trouble->code == errc::limit_reached) throw error(*trouble);
    per_process<path_memory>().record(own_addresses_[pairs[index].own], peer_addresses_[pairs[index].peer], trouble,
                                      clock::now());
  }
}

asio::awaitable<std::optional<failure>> ib_handshake::connect(std::span<const port_pair> pairs) {
  link_.reset();
  const step_result<std::vector<rail_address>> own = result_of([&] {
    link_ = resources_.make_link(own_ports_, peer_addresses_, pairs);
    std::vector<rail_address> addresses(pairs.size());
    std::ranges::transform(link_->rails(), addresses.begin(), &rail::address);
    return addresses;
  });
  const step_result<std::vector<rail_address>> peers = co_await exchange_messages(connection_, own);
  if (own.trouble || peers.trouble) co_return either_trouble(own.trouble, peers.trouble);
  if (peers.value.size() != pairs.size()) raise(errc::protocol_error, "the peer's RDMA link has other rails");

  std::optional<failure> trouble;
  try {
    for (std::size_t index = 0; index < pairs.size(); ++index)
      co_await link_->rails()[index].connect(peers.value[index], resources_.settings(), time_to_connect_link);
  } catch (const error& caught) {
    trouble = caught.failure();
  }
  // The callee speaks last, and so has its link first. Else it could see the caller drop an old one, and dial as well.
  if (is_caller()) co_await send_message(connection_, trouble);
  const auto peers_trouble = co_await receive_message<std::optional<failure>>(connection_);
  if (!is_caller()) co_await send_message(connection_, trouble);
  co_return either_trouble(trouble, peers_trouble);
}

}  // namespace rondo::detail
