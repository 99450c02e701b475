#include "collectives/recovery/agreement.hpp"

#include "collectives/recovery/contacts.hpp"
#include "runtime/errors/raise.hpp"
#include "runtime/settings/validate.hpp"

#include <algorithm>
#include <bit>

namespace rondo::detail {
namespace {

bool is_rank_list(const std::vector<std::int32_t>& ranks, int size) {
  return std::ranges::adjacent_find(ranks, std::greater_equal()) == ranks.end() &&
         (ranks.empty() || (ranks.front() >= 0 && ranks.back() < size));
}

bool is_well_formed(const agreement_message& told, int size) {
  const auto is_rank = [size](int rank) { return rank >= 0 && rank < size; };
  return is_rank(told.rank) && is_rank_list(told.dead, size) &&
         std::ranges::all_of(told.silences, is_rank, &silence_count::rank) &&
         is_rank_list(told.value.survivors, size) && std::ranges::all_of(told.votes, is_rank, &vote::rank);
}

}  // namespace

agreement::agreement(setup given, time_point now)
    : size_(given.size),
      phase_timeout_(phase_timeout_for(size_)),
      quorum_(given.quorum),
      fresh_group_(given.fresh_group),
      own_(votes_[given.rank]),
      leader_(given.rank),
      began_(now),
      deadline_(std::max(given.deadline, now)),
      longest_silence_(given.longest_silence),
      leader_since_(now) {
  own_ = {{.rank = given.rank, .first_incomplete = given.first_incomplete, .applicants = std::move(given.applicants)},
          version_};
  if (!given.cause) return;
  for (const culprit& blamed : given.cause->culprits) {
    if (given.cause->code == errc::timed_out && blamed.rank == own_.rank) own_.was_late = true;
    if (given.cause->code == errc::rank_died && blamed.rank >= 0 && blamed.rank < size_ && blamed.rank != own_.rank)
      blamed_.push_back(blamed.rank);
  }
}

agreement_message agreement::current(time_point now, std::uint64_t told) const {
  const auto patience = std::chrono::ceil<std::chrono::milliseconds>(std::max(deadline_, now) - now);
  agreement_message news{own_.rank,
                         static_cast<std::uint64_t>(patience.count()),
                         {dead_.begin(), dead_.end()},
                         written_off_.counts(),
                         own_.promised,
                         proposed_,
                         value_,
                         is_decided_};
  for (const auto& [rank, each] : votes_) {
    if (each.learnt > told && !is_decided_) news.votes.push_back(each);
  }
  return news;
}

void agreement::hear(agreement_message theirs, time_point now) {
  if (theirs.rank == own_.rank || !is_well_formed(theirs, size_))
    raise(errc::protocol_error, "a recovery message names ranks that a job of {} does not have", size_);
  // Ballots since a rank's death have not waited for it, so its last words may contradict them.
  if (is_over() || dead_.contains(theirs.rank)) return;

  for (const int rank : theirs.dead) mark_dead(rank);
  for (const silence_count said : theirs.silences) {
    if (!longest_silence_ || !written_off_.learn(said)) continue;
    last_write_off_ = now;
    ++version_;
  }
  const std::chrono::milliseconds patience(std::min<std::uint64_t>(theirs.patience_ms, 1ULL << 62U));
  deadline_ = std::min(deadline_, later_by(now, patience));
  if (theirs.is_decided || theirs.proposed > proposed_) {
    proposed_ = theirs.proposed;
    value_ = std::move(theirs.value);
    is_decided_ = theirs.is_decided;
    ++version_;
  }
  if (theirs.promised > own_.promised) promise(theirs.promised, now);
  if (proposed_ == own_.promised && proposed_ > own_.accepted) accept();

  for (vote& each : theirs.votes) {
    if (each.rank == own_.rank || dead_.contains(each.rank)) continue;
    known_vote& known = votes_[each.rank];
    if (known.learnt == 0 || each.version > known.version) known = {std::move(each), ++version_};
  }
}

void agreement::mark_dead(int rank) {
  if (is_over() || rank == own_.rank || !dead_.insert(rank).second) return;
  votes_.erase(rank);
  ++version_;
}

void agreement::note_silence(int rank, time_point now) {
  if (!longest_silence_ || !written_off_.write_off(rank)) return;
  last_write_off_ = now;
  ++version_;
}

void agreement::note_contact(int rank, bool is_held) {
  if (is_held) {
    held_.insert(rank);
  } else {
    held_.erase(rank);
  }
}

void agreement::promise(ballot latest, time_point now) {
  own_.promised = latest;
  phase_began_ = now;
  note_own_vote();
}

void agreement::accept() {
  own_.accepted = proposed_;
  note_own_vote();
}

void agreement::note_own_vote() {
  ++own_.version;
  own_.learnt = ++version_;
}

// An alarm that comes much too late shows that this process was stopped, perhaps with the whole job.
void agreement::discount_stop(time_point now) {
  if (!longest_silence_ || alarm_ == never || now - alarm_ < phase_timeout_) return;
  const clock::duration stopped = now - alarm_;
  own_.was_late |= now >= deadline_;
  note_own_vote();
  for (time_point* const each : {&began_, &deadline_, &leader_since_, &phase_began_}) {
    if (*each != never) *each += stopped;
  }
}

void agreement::review_write_offs(time_point now) {
  if (!longest_silence_) return;
  is_due_or_set_alarm(now + phase_timeout_, now);  // So that a stop cannot fall between two alarms.
  for (const int rank : blamed_) {
    if (votes_.contains(rank) || dead_.contains(rank)) continue;
    if (is_due_or_set_alarm(began_ + *longest_silence_, now) && written_off_.write_off_for_good(rank)) ++version_;
  }
  std::erase_if(held_, [&](int rank) { return !contacts_.contains(rank); });
  for (const int rank : held_) version_ += written_off_.vouch_for(rank) ? 1 : 0;
  version_ += written_off_.vouch_for(own_.rank) ? 1 : 0;
}

void agreement::advance(time_point now) {
  if (!is_over()) discount_stop(now);
  alarm_ = never;
  if (is_over()) return;
  review_write_offs(now);
  gave_up_ = is_due_or_set_alarm(later_by(deadline_, longest_overtime(size_)), now) ||
             (quorum_ == quorum::majority && 2 * living() <= size_) ||
             (all_are_accounted_for(now) && !is_quorum(present()));
  if (gave_up_) return;
  choose_contacts(now);
  if (const int leader = current_leader(); leader != std::exchange(leader_, leader)) leader_since_ = now;
  leader_ == own_.rank ? lead(now) : follow(now);
}

void agreement::choose_contacts(time_point now) {
  const auto round = static_cast<int>((now - began_) / phase_timeout_);
  contacts_ =
      contacts_of(own_.rank, size_, round, [&](int rank) { return dead_.contains(rank) || is_written_off(rank); });
  // A control neighbour knows a route that has worked, on which a refusal is proof.
  for (const int rank : blamed_) {
    if (std::has_single_bit(static_cast<unsigned>((own_.rank + size_ - rank) % size_))) contacts_.insert(rank);
  }
  std::erase_if(contacts_, [&](int rank) { return dead_.contains(rank); });
  if (std::ssize(contacts_) + 1 < living()) is_due_or_set_alarm(began_ + ((round + 1) * phase_timeout_), now);
}

// A leader gets three phase timeouts before it is replaced: one to learn who is present, and two for Paxos.
void agreement::follow(time_point now) {
  if (!is_due_or_set_alarm(later_by(std::max(deadline_, leader_since_), 3 * phase_timeout_), now)) return;
  deposed_.insert(leader_);
  advance(now);
}

void agreement::lead(time_point now) {
  if (!all_are_accounted_for(now) && !is_due_or_set_alarm(std::max(deadline_, began_ + phase_timeout_), now)) return;
  gave_up_ = !is_quorum(present());
  if (gave_up_) return;
  if (own_.promised.round == 0 || own_.promised.leader != own_.rank) {
    // Two leaders that outbid each other at once would never finish.
    const bool has_rival =
        own_.promised.round != 0 && !dead_.contains(own_.promised.leader) && !is_written_off(own_.promised.leader);
    if (has_rival && !is_due_or_set_alarm(phase_began_ + phase_timeout_, now)) return;
    promise({own_.promised.round + 1, own_.rank}, now);
  }
  if (own_.accepted != own_.promised) {
    if (!collect_answers(&vote::promised, now)) return;
    propose();
    phase_began_ = now;
  }
  if (!collect_answers(&vote::accepted, now)) return;
  is_decided_ = true;
  ++version_;
}

// Whether nobody else is worth waiting for. After a write-off, others get time to vouch for the rank.
bool agreement::all_are_accounted_for(time_point now) {
  const auto absent = std::ranges::count_if(written_off_.ranks(),
                                            [&](int rank) { return !votes_.contains(rank) && !dead_.contains(rank); });
  return std::ssize(votes_) + absent == living() &&
         (absent == 0 || is_due_or_set_alarm(last_write_off_ + phase_timeout_, now));
}

// True once a quorum has answered, and nobody else is worth waiting for. If there can be no quorum, this rank gives up.
bool agreement::collect_answers(ballot vote::* answer, time_point now) {
  time_point wait_until = now;
  for (const auto& [rank, each] : votes_) {
    if (each.*answer == own_.promised) continue;
    const time_point deadline = std::max(deadline_, phase_began_ + phase_timeout_);
    wait_until =
        std::max(wait_until, is_written_off(rank) ? std::min(deadline, last_write_off_ + phase_timeout_) : deadline);
  }
  if (!is_due_or_set_alarm(wait_until, now)) return false;
  const voters counted = agreeing(answer);
  if (is_quorum(counted)) return true;
  gave_up_ = std::ranges::all_of(votes_,
                                 [&](const auto& each) {
                                   return each.second.*answer == own_.promised || is_written_off(each.first);
                                 }) &&
             is_due_or_set_alarm(phase_began_ + phase_timeout_, now);
  return false;
}

// A value that any voter has accepted may have been decided, so the latest of them stands.
void agreement::propose() {
  if (proposed_.round == 0) {
    value_ = {fresh_group_, own_.first_incomplete};
    for (const vote* const voter : agreeing(&vote::promised)) {
      value_.first_incomplete = std::min(value_.first_incomplete, voter->first_incomplete);
      value_.survivors.push_back(voter->rank);
      value_.newcomers.insert(value_.newcomers.end(), voter->applicants.begin(), voter->applicants.end());
    }
    value_.newcomers.resize(std::min(value_.newcomers.size(), max_ranks - value_.survivors.size()));
  }
  proposed_ = own_.promised;
  accept();
}

int agreement::current_leader() const {
  return std::ranges::find_if(
             votes_, [&](const auto& each) { return !deposed_.contains(each.first) && !is_written_off(each.first); })
      ->first;
}

agreement::voters agreement::present() const {
  voters all;
  for (const auto& [rank, each] : votes_) all.push_back(&each);
  return all;
}

agreement::voters agreement::agreeing(ballot vote::* answer) const {
  voters counted = present();
  std::erase_if(counted, [&](const vote* each) { return each->*answer != own_.promised; });
  return counted;
}

// Ranks that were late cannot tell members that died from members that went on without them and have since finished.
// So among themselves they count nobody as dead.
bool agreement::is_quorum(const voters& counted) const {
  const auto doubled = 2 * std::ssize(counted);
  if (quorum_ == quorum::majority) return doubled > size_;
  const bool counts_deaths = !std::ranges::all_of(counted, &vote::was_late);
  const int electorate = counts_deaths ? living() : size_;
  int lowest = 0;
  while (counts_deaths && dead_.contains(lowest)) ++lowest;
  return doubled > electorate || (doubled == electorate && counted.front()->rank == lowest);
}

std::vector<int> agreement::missing() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < size_; ++rank) {
    const auto known = votes_.find(rank);
    const bool answers = known != votes_.end() && known->second.promised == own_.promised && !deposed_.contains(rank);
    if (!dead_.contains(rank) && !answers) ranks.push_back(rank);
  }
  return ranks;
}

bool agreement::is_due_or_set_alarm(time_point when, time_point now) {
  if (now < when) alarm_ = std::min(alarm_, when);
  return now >= when;
}

}  // namespace rondo::detail
