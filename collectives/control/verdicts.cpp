#include "collectives/control/verdicts.hpp"

#include "collectives/messages/transfer_state.hpp"
#include "runtime/settings/units.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace rondo::detail {
namespace {

// A diagnosis must fit in the window of a rank that is not reading.
constexpr std::size_t most_named = 8;
constexpr std::size_t most_culprits = 128;
constexpr std::size_t longest_action = 2048;

}  // namespace

std::string describe(const operation& op) {
  if (op.type == operation_type::close) return "close";
  return op.type == operation_type::collective ? describe(op.call, op.key) : describe_message(op);
}

std::string verdicts::name(int rank) const {
  const bool is_known = rank >= 0 && std::cmp_less(rank, hosts_.size());
  return fmt::format("rank {} ({})", rank, is_known ? hosts_[rank] : "?");
}

std::string verdicts::names(const std::vector<int>& ranks) const {
  std::string text;
  for (const int rank : std::span(ranks).first(std::min(ranks.size(), most_named))) {
    text += (text.empty() ? "" : ", ") + name(rank);
  }
  return ranks.size() > most_named ? fmt::format("{} and {} more", text, ranks.size() - most_named) : text;
}

failure verdicts::blame(error_code code, std::string message, const std::vector<int>& ranks,
                        std::optional<std::uint64_t> number) const {
  failure result{code, std::move(message), {}, number};
  for (const int rank : std::span(ranks).first(std::min(ranks.size(), most_culprits))) {
    result.culprits.push_back({rank, hosts_.at(rank)});
  }
  return result;
}

failure verdicts::vanished(int peer, const failure& cause) const {
  if (cause.code == errc::connection_ended) {
    return blame(errc::rank_died, fmt::format("{} died: its connection ended without a goodbye", name(peer)), {peer});
  }
  // Its goodbye may have been lost with the connection.
  if (cause.code == errc::rank_died)
    return blame(cause.code, fmt::format("{} closed or died: {}", name(peer), cause.message), {peer});
  const char* const state = cause.code == errc::unreachable ? "is unreachable from" : "cannot talk to";
  return blame(cause.code, fmt::format("{} {} {}: {}", name(peer), state, name(rank_), cause.message), {peer});
}

failure verdicts::link_lost(const link_fault& fault, bool peer_answers) const {
  const bool looks_dead = fault.cause.code == errc::connection_ended || fault.cause.code == errc::connection_refused;
  if (looks_dead && !peer_answers) return vanished(fault.peer, {errc::connection_ended});
  const bool is_silent = fault.cause.code == errc::unreachable;
  if (fault.cause.code == errc::rank_died || (is_silent && !peer_answers)) return vanished(fault.peer, fault.cause);
  const char* const hint =
      is_silent ? "; control messages get through, so suspect a firewall or a NAT between the two" : "";
  return blame(
      fault.cause.code,
      fmt::format("the link from {} to {} failed: {}{}", name(rank_), name(fault.peer), fault.cause.message, hint),
      {fault.peer});
}

failure verdicts::left_early(int peer, std::uint64_t calls) const {
  return blame(errc::rank_left,
               fmt::format("{} closed after {} collectives, but {} still needs it", name(peer), calls, name(rank_)),
               {peer}, calls);
}

failure verdicts::mismatch(const disagreement& found) const {
  return blame(errc::mismatch,
               fmt::format("the ranks disagree: {} called {}, but {} called {}", name(found.rank), found.call,
                           name(found.other_rank), found.other_call),
               {std::min(found.rank, found.other_rank), std::max(found.rank, found.other_rank)}, found.number);
}

failure verdicts::own(error_code code, std::string_view action, std::optional<std::uint64_t> number) const {
  return blame(code, fmt::format("{} {}", name(rank_), action.substr(0, longest_action)), {rank_}, number);
}

failure verdicts::held_up(const operation& op, clock::duration waited, const census& answers, std::uint32_t round,
                          int awaited_peer) const {
  const bool is_collective = op.type == operation_type::collective;
  absentees found;
  for (int rank = 0; std::cmp_less(rank, hosts_.size()); ++rank) {
    if (!is_collective && rank != op.peer()) continue;
    if (answers.answer_of(rank).round < round) {
      found.silent.push_back(rank);
    } else if (is_collective ? answers.answer_of(rank).calls <= op.number : op.bytes_done == 0) {
      found.not_called.push_back(rank);
    }
  }
  return held_up(op, waited, found, awaited_peer);
}

failure verdicts::past_deadline(failure diagnosis) {
  diagnosis.message.insert(0, "the deadline passed: ");
  return diagnosis;
}

failure verdicts::overdue(const operation& op, time_point now, const absentees& found, int awaited_peer) const {
  return past_deadline(held_up(op, now - op.started - op.time_stopped, found, awaited_peer));
}

failure verdicts::message_overdue(const operation& op, time_point now) const {
  const bool has_peer = op.peer() != any_source;
  const char* const state = op.type == operation_type::send ? "it has not all gone to" : "it has not all come from";
  const std::string reason = has_peer ? fmt::format("{} {}", state, name(op.peer())) : "no such message has come";
  return past_deadline(blame(errc::timed_out,
                             fmt::format("{} has waited {} on {}: {}", describe(op),
                                         format_duration(now - op.started - op.time_stopped), name(rank_), reason),
                             has_peer ? std::vector{op.peer()} : std::vector<int>()));
}

failure verdicts::closed_on(const operation& op, int peer) const {
  return blame(errc::rank_left,
               fmt::format("{} has closed, but {} on {} still needs it", name(peer), describe(op), name(rank_)),
               {peer});
}

failure verdicts::given_up_by(const operation& op, int peer) const {
  return blame(errc::cancelled, fmt::format("{} has given up {}", name(peer), describe(op)), {peer});
}

failure verdicts::held_up(const operation& op, clock::duration waited, const absentees& found, int awaited_peer) const {
  const bool is_collective = op.type == operation_type::collective;
  const auto& [absent, silent, gave_up, not_asked] = found;
  std::vector<std::string> reasons;
  if (!absent.empty()) {
    reasons.push_back(fmt::format("{} {} not made the {}call", names(absent), absent.size() == 1 ? "has" : "have",
                                  is_collective ? "" : "matching "));
  }
  if (!silent.empty()) {
    reasons.push_back(fmt::format("{} {} not answering (frozen, or not running the io_context)", names(silent),
                                  silent.size() == 1 ? "is" : "are"));
  }
  std::vector<int> culprits = absent;
  culprits.insert(culprits.end(), silent.begin(), silent.end());
  if (culprits.empty() && !not_asked.empty()) {
    culprits = not_asked;
    reasons.push_back("nothing has come from " + names(not_asked));
  }
  if (!gave_up.empty()) reasons.push_back(fmt::format("{} had given up", names(gave_up)));
  if (culprits.empty()) culprits = gave_up;
  if (op.where == memory::device && op.bytes_done == 0 && op.awaited.is_pending()) {
    culprits = {rank_};
    reasons = {"earlier work on its CUDA stream has not finished"};
  } else if (!is_collective && op.peer() == any_source) {
    reasons = {"no rank has sent it"};
  } else if (culprits.empty()) {
    if (awaited_peer >= 0) culprits.push_back(awaited_peer);
    reasons.push_back(awaited_peer < 0 ? "all have made the call, and it is still running"
                                       : fmt::format("all have made the call, and it awaits {}", names(culprits)));
  }
  return blame(errc::timed_out,
               fmt::format("{} has waited {} on {}: {}", describe(op), format_duration(waited), name(rank_),
                           fmt::join(reasons, "; ")),
               culprits, op.is_ordered() ? std::optional(op.number) : std::nullopt);
}

}  // namespace rondo::detail
