#include "net/bootstrap/reach.hpp"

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
    // A proxy in front of a dead rank also holds each connection for a while, but then it hangs up every time.
    if (check.has_answered && (code == errc::unreachable || !std::exchange(has_hung_up_, true))) {
      left_ = limits_.give_up - limits_.stuck;
    } else {
      // Any longer, and it was this process that was stopped or busy.
      left_ -= check.has_answered ? took : std::min(took, check.answer_within + 1s);
    }
  }

 private:
  outage_limits limits_;
  clock::duration left_;
  bool has_hung_up_ = false;
};

}  // namespace

asio::awaitable<answered_call> reach(std::shared_ptr<switchboard> board, member callee, std::uint64_t group,
                                     socket_type type, outage_limits limits, clock::duration patience) {
  silence_budget budget(limits, patience);
  std::string story;
  for (clock::duration pause = 1ms;; pause = std::min(2 * pause, limits.dial / 4)) {
    const std::vector<route> known = board->routes().known_routes_to(callee.id);
    for (const bool is_first_choice : {true, false}) {
      host_check check = budget.next_check();
      const time_point began = clock::now();
      try {
        std::vector<route> ways = known;
        if (!is_first_choice || known.empty()) {
          ways = co_await board->routes().all_routes_to(callee, board->self().host_key);
          std::erase_if(ways, [&](const route& way) { return std::ranges::count(known, way) > 0; });
        }
        if (ways.empty()) break;
        answered_call call = co_await dial_any(std::move(ways), board->options_for(type), callee.id, never, &check);
        keep_alive(call.connection.native_handle(), limits.stuck);
        co_await send_message(call.connection, group);
        board->routes().note_success(callee.id, call.way);
        co_return call;
      } catch (const error& trouble) {
        // At an address that has never worked, it may be another host that refuses.
        const bool is_gone = is_first_choice && trouble.code() == errc::connection_refused;
        if (is_gone || trouble.code() == errc::cancelled || trouble.code() == errc::limit_reached) throw;
        if (is_first_choice) story = trouble.what();
        budget.note_failure(check, trouble.code(), clock::now() - began);
      }
      if (known.empty()) break;
    }
    if (budget.is_spent()) throw error(errc::unreachable, story);
    co_await sleep_until(clock::now() + pause);
    budget.note_pause(pause);
  }
}

}  // namespace rondo::detail
