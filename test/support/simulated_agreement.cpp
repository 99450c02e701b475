#include "test/support/simulated_agreement.hpp"

#include "net/wire/wire.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace rondo::test {

using namespace detail;

void simulated_agreement::arrive(duration when, duration patience, agreement::setup given, bool writes_off) {
  const int rank = given.rank;
  ranks_[rank].arrives = dawn + when;
  on_rank(dawn + when, rank, [this, rank, patience, given, writes_off]() mutable {
    if (ranks_[rank].is_gone) return;
    given.deadline = now_ + patience;
    if (writes_off) given.longest_silence = longest_silence;
    ranks_[rank].must_end_by = given.deadline + agreement::longest_overtime(given.size);
    if (const interval stop = ranks_[rank].frozen; writes_off) ranks_[rank].must_end_by += stop.until - stop.from;
    ranks_[rank].state.emplace(std::move(given), now_);
    react(rank);
  });
}

void simulated_agreement::kill(duration when, int rank) {
  at(dawn + when, [this, rank] {
    ranks_[rank].was_stopped = true;
    leave(rank, true);
  });
}

void simulated_agreement::cancel(duration when, int rank) {
  on_rank(dawn + when, rank, [this, rank] {
    if (is_taking_part(rank)) kill(now_ - dawn, rank);
  });
}

void simulated_agreement::reset(duration when, int rank) {
  at(dawn + when, [this, rank] { hang_up([&](line ends) { return ends.first == rank; }); });
}

void simulated_agreement::run() {
  for (int events = 0; !agenda_.empty(); ++events) {
    if (events > 5'000'000) throw std::logic_error("the ranks never stop talking");
    const auto next = agenda_.extract(agenda_.begin());
    now_ = std::max(now_, next.key());
    next.mapped()();
  }
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
    if (is_taking_part(rank)) throw std::logic_error(fmt::format("rank {} hangs in its recovery", rank));
  }
}

const recovery_decision* simulated_agreement::decision(int rank) const {
  return ranks_[rank].state ? ranks_[rank].state->decision() : nullptr;
}

void simulated_agreement::on_rank(time_point when, int rank, std::function<void()> event) {
  at(when, [this, rank, event = std::move(event)]() mutable {
    const time_point runs = std::max(ranks_[rank].frozen.first_outside(now_), ranks_[rank].arrives);
    runs == now_ || ranks_[rank].is_gone ? event() : on_rank(runs, rank, std::move(event));
  });
}

// Most packets are fast, and a few are overtaken by a whole ballot.
void simulated_agreement::after_trip(int from, int to, std::function<void()> event) {
  time_point arrives = now_ + std::chrono::microseconds(random_.below(random_.one_in(16) ? 20'000 : 500));
  if (const auto cut = cuts_.find(std::minmax(from, to)); cut != cuts_.end())
    arrives = cut->second.first_outside(arrives);
  on_rank(arrives, to, std::move(event));
}

bool simulated_agreement::is_taking_part(int rank) const {
  return !ranks_[rank].is_gone && ranks_[rank].state && !ranks_[rank].state->is_over();
}

// Does for an agreement what its driver would.
void simulated_agreement::react(int rank) {
  participant& self = ranks_[rank];
  self.state->advance(now_);
  if (self.state->is_over()) {
    ended_ = now_;
    tell(rank);
    const recovery_decision* const decided = self.state->decision();
    return leave(rank, decided == nullptr || !std::ranges::binary_search(decided->survivors, rank));
  }
  if (now_ >= self.must_end_by) throw std::logic_error(fmt::format("rank {} overruns its deadline", rank));
  if (!std::exchange(self.will_tell, true))
    on_rank(now_ + std::chrono::microseconds(random_.below(50 * ranks_.size())), rank, [this, rank] { tell(rank); });
  if (self.contacts != self.state->contacts()) {
    const std::set<int> before = std::exchange(self.contacts, self.state->contacts());
    hang_up([&](line ends) { return ends.first == rank && !self.contacts.contains(ends.second); });
    for (const int peer : self.contacts) {
      if (!before.contains(peer)) dial({rank, peer});
    }
  }
  if (std::exchange(self.alarm, self.state->alarm()) == self.state->alarm()) return;
  on_rank(self.alarm, rank, [this, rank, set_for = self.alarm] {
    if (is_taking_part(rank) && ranks_[rank].alarm == set_for) react(rank);
  });
}

// A call to a rank that is not running waits in its backlog, and is made again in case that rank has died meanwhile.
void simulated_agreement::dial(line ends) {
  const auto [caller, callee] = ends;
  if (!is_taking_part(caller) || !ranks_[caller].contacts.contains(callee)) return stop_dialling(ends);
  const auto refuse = [this, ends] {
    stop_dialling(ends);
    if (!is_taking_part(ends.first)) return;
    any_burial_ = true;
    ranks_[ends.first].state->mark_dead(ends.second);
    react(ends.first);
  };
  const participant& other = ranks_[callee];
  ranks_[caller].dialling.insert(ends);
  ranks_[callee].dialling.insert(ends);
  count_connections(callee);
  watch_host(ends);
  if (other.is_gone || rejected_.contains(std::minmax(caller, callee))) return after_trip(callee, caller, refuse);
  if (!other.state || other.frozen.first_outside(now_) != now_) {
    const duration pause =
        std::clamp<duration>(now_ - dawn, std::chrono::milliseconds(1), std::chrono::milliseconds(400));
    return on_rank(now_ + pause, caller, [this, ends] { dial(ends); });
  }
  after_trip(caller, callee, [this, ends] {
    if (ranks_[ends.second].is_gone || !is_taking_part(ends.first)) return dial(ends);
    stop_dialling(ends);
    if (!ranks_[ends.first].contacts.contains(ends.second) || !lines_.insert(ends).second) return;
    for (const int end : {ends.first, ends.second}) {
      ranks_[end].told[ends] = 0;
      count_connections(end);
      on_rank(now_, end, [this, end] { tell(end); });
    }
  });
}

void simulated_agreement::stop_dialling(line ends) {
  for (const int end : {ends.first, ends.second}) ranks_[end].dialling.erase(ends);
}

void simulated_agreement::count_connections(int rank) {
  const participant& self = ranks_[rank];
  if (!self.is_gone)
    most_connections_ = std::max(most_connections_, static_cast<int>(self.told.size() + self.dialling.size()));
}

// Tells the caller what its kernel would of the callee's host, for as long as that is a contact.
void simulated_agreement::watch_host(line ends) {
  if (!watched_.insert(ends).second) return;
  on_rank(now_ + longest_silence / 3, ends.first, [this, ends] {
    watched_.erase(ends);
    const auto [caller, callee] = ends;
    if (!is_taking_part(caller) || !ranks_[caller].contacts.contains(callee)) return;
    const auto cut = cuts_.find(std::minmax(caller, callee));
    const bool is_cut = cut != cuts_.end() && cut->second.first_outside(now_) != now_;
    ranks_[caller].state->note_contact(callee, !is_cut);
    if (is_cut && now_ >= std::max(cut->second.from, ranks_[caller].arrives) + longest_silence)
      ranks_[caller].state->note_silence(callee, now_);
    watch_host(ends);
    react(caller);
  });
}

void simulated_agreement::tell(int rank) {
  participant& self = ranks_[rank];
  self.will_tell = false;
  for (auto& [over, told] : self.told) {
    if (told == self.state->version()) continue;
    const int to = over.first == rank ? over.second : over.first;
    const std::vector<std::byte> news = encode(self.state->current(now_, std::exchange(told, self.state->version())));
    after_trip(rank, to, [this, to, connection = over, news] {
      if (!is_taking_part(to) || (!lines_.contains(connection) && random_.one_in(2))) return;
      ranks_[to].state->hear(decode<agreement_message>(news), now_);
      react(to);
    });
  }
}

void simulated_agreement::hang_up(const std::function<bool(line)>& which) {
  std::erase_if(lines_, [&](line ends) {
    if (!which(ends)) return false;
    ranks_[ends.first].told.erase(ends);
    ranks_[ends.second].told.erase(ends);
    on_rank(now_, ends.first, [this, ends] { dial(ends); });
    return true;
  });
}

void simulated_agreement::leave(int rank, bool is_gone) {
  ranks_[rank].is_gone = is_gone;
  hang_up([&](line ends) { return ends.first == rank || ends.second == rank; });
}

}  // namespace rondo::test
