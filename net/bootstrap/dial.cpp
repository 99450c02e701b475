#include "net/bootstrap/dial.hpp"

#include "net/address/offer.hpp"
#include "net/socket/system_calls.hpp"
#include "net/socket/tcp_status.hpp"
#include "runtime/async/task_group.hpp"
#include "runtime/errors/raise.hpp"

#include <algorithm>
#include <deque>

namespace rondo::detail {
namespace {

constexpr auto head_start = std::chrono::milliseconds(50);

// How long a route with a source may still win once its fallback has: long enough for its next try, if the callee has
// only just begun to listen.
constexpr auto time_to_catch_up = std::chrono::milliseconds(150);
// How long it may still win once all fallbacks have been refused. A route that leads nowhere would hide for minutes
// that the callee is gone.
constexpr auto time_to_contradict = std::chrono::seconds(1);

struct dial_race {
  struct loser {
    route way;
    failure cause;
  };

  struct attempt {
    std::weak_ptr<socket> connection;
    time_point began;
  };

  dial_race(const asio::any_io_executor& strand, std::vector<route> all) : changed(strand), routes(std::move(all)) {}

  bool has_lost(const route& way) const { return std::ranges::count(losers, way, &loser::way) > 0; }
  bool was_refused(const route& way) const {
    return std::ranges::any_of(
        losers, [&](const loser& each) { return each.way == way && each.cause.code == errc::connection_refused; });
  }
  bool has_source_running() const {
    return std::ranges::any_of(routes, [&](const route& way) { return !way.source.empty() && !has_lost(way); });
  }
  bool is_over() const {
    return winner ? !winner->way.source.empty() || !has_source_running() : losers.size() == routes.size();
  }
  bool is_every_fallback_refused() const {
    return std::ranges::all_of(routes, [&](const route& way) { return was_refused({way.target}); });
  }
  // A source that could not reach its target says nothing, once the kernel's choice has.
  std::vector<failure> causes() const {
    std::vector<failure> kept;
    for (const auto& [way, cause] : losers) {
      if (way.source.empty() || !is_transient(cause.code) || !was_refused({way.target})) kept.push_back(cause);
    }
    return kept;
  }

  // Returns when the next attempt is due for this.
  time_point check_hosts(host_check& check) {
    for (; !unchecked.empty(); unchecked.pop_front()) {
      const time_point due = unchecked.front().began + check.answer_within;
      if (clock::now() < due) return due;
      const std::shared_ptr<socket> connection = unchecked.front().connection.lock();
      if (!connection) continue;
      if (peer_address_of(connection->native_handle()).empty()) {
        connection->close();
        continue;
      }
      keep_alive(connection->native_handle(), check.longest_silence);
      // The SYN counts as one byte. Some firewalls answer that, and drop the rest.
      if (tcp_status::of(connection->native_handle()).bytes_acknowledged <= 1) continue;
      check.has_answered = true;
      if (check.on_answer) check.on_answer();
    }
    return never;
  }

  strand_event changed;
  std::deque<attempt> unchecked;
  std::vector<route> routes;
  std::optional<answered_call> winner;
  std::vector<loser> losers;
};

asio::awaitable<void> run_attempt(std::shared_ptr<dial_race> race, route way, socket_options settings,
                                  std::uint64_t callee) {
  try {
    settings.source = way.source;
    const auto connection = std::make_shared<socket>(co_await asio::this_coro::executor, std::move(settings));
    race->unchecked.push_back({connection, clock::now()});
    co_await connection->async_connect(way.target);
    const auto answer = co_await receive_message<std::uint64_t>(*connection);
    if (callee != 0 && answer != callee)
      raise(errc::connection_refused, "someone else answers at {}", way.target.to_string());
    if (!race->winner || (race->winner->way.source.empty() && !way.source.empty()))
      race->winner.emplace(answered_call{std::move(*connection), answer, way});
  } catch (...) {
    failure cause = current_failure();
    if (cause.code == errc::closed) cause = {errc::unreachable, "nothing answers at " + way.target.to_string()};
    if (!way.source.empty()) cause.message += ", from " + host_text(way.source);
    race->losers.push_back({way, std::move(cause)});
  }
  race->changed.notify();
}

// A cause that no retry would cure outranks the others. A refusal comes last: it is taken for proof that the callee is
// gone, and at one address of several it may be another host's.
failure summarise(std::vector<failure> losers) {
  std::ranges::stable_partition(losers, [](const failure& each) { return each.code != errc::connection_refused; });
  std::ranges::stable_partition(losers, [](const failure& each) { return !is_transient(each.code); });
  for (const failure& other : std::span(losers).subspan(1)) losers.front().message += "; " + other.message;
  return std::move(losers.front());
}

}  // namespace

bool is_transient(error_code code) noexcept {
  return code != errc::authentication_failed && code != errc::version_mismatch && code != errc::limit_reached &&
         code != errc::invalid_argument && code != errc::mismatch;
}

asio::awaitable<std::vector<address>> expand(std::vector<std::string> offered, address_family family) {
  std::vector<address> ways;
  failure trouble{errc::unreachable, "none of its addresses can be used from this host"};
  for (const std::string& text : offered) {
    try {
      std::vector<address> found;
      if (text.starts_with('[') || parse_if_numeric(text)) {
        found = ways_to_reach(text);
      } else {
        found = co_await async_resolve(co_await asio::this_coro::executor, text, family);
      }
      ways.insert(ways.end(), found.begin(), found.end());
    } catch (const error& caught) {
      trouble = caught.failure();
    }
  }
  if (ways.empty()) throw error(std::move(trouble));
  co_return ways;
}

asio::awaitable<answered_call> dial_any(std::vector<route> routes, socket_options settings, std::uint64_t callee,
                                        time_point deadline, host_check* check) {
  const asio::any_io_executor strand = co_await asio::this_coro::executor;
  const auto race = std::make_shared<dial_race>(strand, routes);
  // The socket's own retries would go on past the limit on a host's silence.
  if (check != nullptr) settings.timed_out_retries = 0;
  scoped_task_group attempts(strand);
  for (std::size_t started = 0; !race->is_over() && clock::now() < deadline;) {
    const std::size_t lost = race->losers.size();
    if (started < routes.size() && !race->winner)
      attempts.spawn(run_attempt(race, routes[started++], settings, callee));
    if (race->winner) deadline = std::min(deadline, clock::now() + time_to_catch_up);
    if (race->is_every_fallback_refused()) deadline = std::min(deadline, clock::now() + time_to_contradict);
    time_point wake_at = started < routes.size() ? std::min(deadline, clock::now() + head_start) : deadline;
    if (check != nullptr) wake_at = std::min(wake_at, race->check_hosts(*check));
    if (race->is_over() || race->losers.size() > lost) continue;
    co_await race->changed.wait(wake_at);
  }
  if (race->winner) co_return std::move(*race->winner);
  if (race->losers.empty()) raise(errc::timed_out, "nothing answers at {}", routes.front().target.to_string());
  throw error(summarise(race->causes()));
}

}  // namespace rondo::detail
