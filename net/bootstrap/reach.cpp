#include "net/bootstrap/reach.hpp"

#include "net/address/text.hpp"
#include "net/socket/system_calls.hpp"
#include "runtime/errors/raise.hpp"

namespace rondo::detail {
namespace {

using namespace std::chrono_literals;

// Counts down the time for which a host may yet be silent.
class silence_budget {
 public:
  silence_budget(const outage_limits& limits, clock::duration patience) : limits_(limits), left_(patience) {}

  bool is_spent() const noexcept { return left_ <= 0s; }
  host_check next_check() const { return {std::clamp(left_, limits_.dial / 3, limits_.dial), limits_.stuck}; }

  void note_pause(clock::duration pause) noexcept { left_ -= pause; }

  void note_failure(const host_check& check, error_code code, clock::duration took) noexcept {
    if (!check.has_answered) {
      // An attempt cannot take much longer than it is given, so the rest is time for which this process did not run.
      left_ -= std::min(took, check.answer_within + limits_.stuck + 1s);
    } else if (code == errc::unreachable || !has_hung_up_) {
      // The host was there until just now, or until the silence that ended the connection, so the count starts anew.
      left_ = limits_.give_up - limits_.stuck;
    } else {
      // A proxy in front of a dead rank also holds each connection for a while, but then it hangs up every time.
      left_ -= took;
    }
    has_hung_up_ |= check.has_answered && code != errc::unreachable;
  }

 private:
  outage_limits limits_;
  clock::duration left_;
  bool has_hung_up_ = false;
};

// Looking up a name again would only take long during an outage, since a living rank's address does not change.
member without_names(member callee) {
  std::erase_if(callee.addresses,
                [](const std::string& text) { return !text.starts_with('[') && !parse_if_numeric(text); });
  return callee;
}

}  // namespace

asio::awaitable<answered_call> reach(std::shared_ptr<switchboard> board, member callee, std::uint64_t group,
                                     socket_type type, outage_limits limits, clock::duration patience,
                                     std::function<void()> on_busy) {
  silence_budget budget(limits, patience);
  std::string story;
  for (clock::duration pause = 1ms;; pause = std::min(2 * pause, limits.dial / 4)) {
    const std::vector<route> known = board->routes().known_routes_to(callee.id);
    for (const bool is_first_choice : {true, false}) {
      host_check check = budget.next_check();
      check.on_answer = on_busy;
      const time_point began = clock::now();
      try {
        std::vector<route> ways = known;
        if (!is_first_choice || known.empty()) {
          const member offering = known.empty() ? callee : without_names(callee);
          ways = co_await board->routes().all_routes_to(offering, board->self().host_key);
          std::erase_if(ways, [&](const route& way) { return std::ranges::count(known, way) > 0; });
        }
        if (ways.empty()) break;
        answered_call call = co_await dial_any(std::move(ways), board->options_for(type), callee.id, never, &check);
        keep_alive(call.connection.native_handle(), limits.stuck);
        co_await send_message(call.connection, group);
        board->routes().note_success(callee.id, call.way);
        co_return call;
      } catch (const error& trouble) {
        // Once a route is known, a refusal on the others proves nothing: they may lead to other hosts.
        const bool is_gone = is_first_choice && trouble.code() == errc::connection_refused;
        if (is_gone || trouble.code() == errc::cancelled || trouble.code() == errc::limit_reached) throw;
        if (is_first_choice) story = trouble.what();
        budget.note_failure(check, trouble.code(), clock::now() - began);
        // A process that is dying resets the calls in its backlog. The next is refused, which is the quicker proof.
        if (trouble.code() == errc::connection_ended && pause < 4ms) break;
      }
      if (known.empty()) break;
    }
    if (budget.is_spent()) throw error(errc::unreachable, story);
    co_await sleep_until(clock::now() + pause);
    budget.note_pause(pause);
  }
}

}  // namespace rondo::detail
