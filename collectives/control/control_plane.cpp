#include "collectives/control/control_plane.hpp"

#include "runtime/errors/raise.hpp"

namespace rondo::detail {
namespace {

// When all ranks close at about the same time, there is no gap to bridge.
constexpr auto bridging_delay = std::chrono::milliseconds(20);
constexpr std::size_t most_answers_in_gossip = 512;
constexpr std::size_t most_claims_in_gossip = 64;

}  // namespace

std::vector<int> control_neighbours(int rank, int size) {
  std::set<int> found;
  for (int distance = 1; distance < size; distance *= 2) {
    found.insert({(rank + distance) % size, (rank + size - distance) % size});
  }
  return {found.begin(), found.end()};
}

control_plane::control_plane(int rank, int size, link_table& links, const verdicts& wording)
    : rank_(rank), size_(size), links_(links), verdicts_(wording), ledger_(rank), census_(rank, size) {}

void control_plane::add_neighbour(int peer, bool is_bridge) {
  const message_channel<control_message> channel(*links_.find({peer, lane::control}));
  neighbour& added = neighbours_.emplace(peer, neighbour{channel, !is_bridge}).first->second;
  if (said_goodbye_) {
    added.channel.send(ledger_.summary());
  } else if (is_bridge) {
    added.channel.send(acknowledgement{});
  }
}

void control_plane::give_up_on(int peer, time_point now) {
  if (!neighbours_.contains(peer)) note_absence(peer, now - bridging_delay);
}

void control_plane::note_absence(int peer, time_point now) {
  if (absent_.insert(peer).second) bridge_at_ = std::min(bridge_at_, now + bridging_delay);
}

// The nearest rank on each side that is still here keeps the graph connected.
time_point control_plane::bridge_gaps(time_point now) {
  if (now < bridge_at_) return bridge_at_;
  for (const int way : {1, size_ - 1}) {
    int nearest = (rank_ + way) % size_;
    while (absent_.contains(nearest)) nearest = (nearest + way) % size_;
    if (nearest != rank_ && !said_goodbye_) links_.use({nearest, lane::control});
  }
  return bridge_at_ = never;
}

void control_plane::poll(time_point now) {
  for (auto next = neighbours_.begin(); next != neighbours_.end();) {
    const int peer = next->first;
    if (read_from(peer, next->second, now)) {
      ++next;
      continue;
    }
    next = neighbours_.erase(next);
    links_.remove({peer, lane::control});
    note_absence(peer, now);
  }
  check_departures();
  tell_all();
}

// False if the connection has ended, and that is no failure.
bool control_plane::read_from(int peer, neighbour& from, time_point now) {
  try {
    while (!from.farewell) {
      std::optional<control_message> message = from.channel.receive();
      if (!message) break;
      from.has_spoken = true;
      if (auto* news = std::get_if<failure_notice>(&*message)) throw reported_failure{std::move(news->diagnosis)};
      if (const auto* heard = std::get_if<gossip>(&*message)) hear(from, *heard);
      if (std::holds_alternative<acknowledgement>(*message)) from.awaiting_acknowledgement = false;
      if (auto* farewell = std::get_if<goodbye>(&*message)) {
        spread(census_answer{peer, census_answer::departed, farewell->calls});
        from.farewell = std::move(*farewell);
        note_absence(peer, now);
      }
    }
    return true;
  } catch (const error& trouble) {
    if (said_goodbye_ || !from.has_spoken) return false;
    throw reported_failure{verdicts_.vanished(peer, trouble.failure())};
  }
}

void control_plane::hear(neighbour& from, const gossip& heard) {
  const auto require_member = [&](std::int64_t rank) {
    if (rank < 0 || rank >= size_) raise(errc::protocol_error, "gossip names rank {} of {}", rank, size_);
  };
  for (const claim& each : heard.claims) {
    require_member(each.rank);
    spread(each);
  }
  for (const census_answer& answer : heard.answers) {
    require_member(answer.rank);
    if (answer.rank == rank_) continue;
    spread(answer, true);
    if (answer.round != census_answer::departed) spread(census_answer{rank_, answer.round, calls()});
  }
  if (!said_goodbye_) from.channel.send(acknowledgement{});
}

void control_plane::spread(const claim& news) {
  if (!ledger_.consider(news)) return;
  for (auto& [peer, to] : neighbours_) {
    to.has_news = true;
    to.untold_claims.emplace(news.number, news);
    if (to.untold_claims.size() > most_claims_in_gossip) to.untold_claims.erase(to.untold_claims.begin());
  }
}

void control_plane::spread(const census_answer& news, bool is_hearsay) {
  if (!census_.learn(news)) return;
  const bool is_departure = news.round == census_answer::departed;
  if (is_departure && (!first_to_leave_ || news.calls < first_to_leave_->calls)) first_to_leave_ = news;
  for (auto& [peer, to] : neighbours_) {
    to.untold_answers.insert(news.rank);
    // Every job ends with departures. Flooding them would cost N^2 messages, so they wait for a census to ride on.
    to.has_news = to.has_news || !is_departure || is_hearsay;
  }
}

void control_plane::tell(neighbour& to) const {
  if (to.farewell) return;
  to.channel.flush();
  if (said_goodbye_ || to.awaiting_acknowledgement || !to.has_news) return;
  gossip news;
  for (const auto& [number, each] : std::exchange(to.untold_claims, {})) news.claims.push_back(each);
  while (!to.untold_answers.empty() && news.answers.size() < most_answers_in_gossip) {
    news.answers.push_back(census_.answer_of(to.untold_answers.extract(to.untold_answers.begin()).value()));
  }
  to.channel.send(news);
  to.awaiting_acknowledgement = true;
  to.has_news = !to.untold_answers.empty();
}

void control_plane::tell_all() {
  for (auto& [peer, to] : neighbours_) tell(to);
}

void control_plane::record(const signature& call, std::size_t unfinished) {
  ledger_.record(call, unfinished);
  if (first_to_leave_) check_departures();
}

// Hanging up is the answer to a goodbye. It waits until this rank has called as much, so that the two can be compared.
void control_plane::check_departures() {
  std::erase_if(neighbours_, [&](const auto& entry) {
    const auto& [peer, from] = entry;
    if (!from.farewell || !ledger_.agrees_with(peer, *from.farewell)) return false;
    links_.remove({peer, lane::control});
    return true;
  });
  if (first_to_leave_ && calls() > first_to_leave_->calls) {
    throw reported_failure{verdicts_.left_early(first_to_leave_->rank, first_to_leave_->calls)};
  }
}

void control_plane::compare_everywhere(const claim& call) {
  spread(call);
  tell_all();
}

std::uint32_t control_plane::ask_everyone() {
  spread(census_answer{rank_, census_.round() + 1, calls()});
  tell_all();
  return census_.round();
}

void control_plane::announce(const failure& diagnosis) {
  for (auto& [peer, to] : neighbours_) to.channel.send(failure_notice{diagnosis});
}

void control_plane::say_goodbye() {
  said_goodbye_ = true;
  const control_message farewell = ledger_.summary();
  for (auto& [peer, to] : neighbours_) to.channel.send(farewell);
}

}  // namespace rondo::detail
