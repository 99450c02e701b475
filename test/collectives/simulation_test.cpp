// Each seed is the life of one job: collectives on real nodes until something goes wrong, a recovery by real agreements
// in which more may go wrong, and so on with the successor.

#include "test/support/collective_case.hpp"
#include "test/support/seeds.hpp"
#include "test/support/simulated_agreement.hpp"
#include "test/support/simulated_job.hpp"

#include <boost/test/unit_test.hpp>
#include <fmt/core.h>

#include <algorithm>

BOOST_AUTO_TEST_SUITE(simulation_test)

using namespace rondo;
using namespace rondo::detail;
using namespace rondo::test;
using namespace std::chrono_literals;

using duration = simulated_agreement::duration;
constexpr duration patience = 3s;

struct tally {
  std::uint64_t straight_runs = 0;
  std::uint64_t links_mended = 0;
  std::uint64_t recoveries = 0;
  std::uint64_t without_successor = 0;
  std::uint64_t left_out = 0;
  /// The case that the quorum rule cannot exclude: see "What can still go wrong" in docs/recovery.md.
  std::uint64_t rival_remnants = 0;
};

enum class condition : std::uint8_t { well, dead, frozen, cut_off };

// One communicator, from its first collective to the choice of its successor.
class epoch {
 public:
  epoch(dice& random, std::vector<condition> ranks, quorum rule)
      : random_(random),
        rule_(rule),
        is_resumable_(random.one_in(2)),
        size_(static_cast<int>(ranks.size())),
        conditions_(std::move(ranks)),
        job_(random, random_topology(random, size_),
             {random.one_in(2) ? algorithm::automatic : random.pick(all_algorithms), false, 16 + random.below(100)},
             random.one_in(4), is_resumable_),
        calls_(size_),
        agreement_(random, size_),
        setups_(size_) {}

  void run_collectives(std::uint64_t mishaps, bool closes = false) {
    const bool must_succeed = mishaps == 0 && std::ranges::count(conditions_, condition::well) == size_;
    for (int rank = 0; rank < size_; ++rank) {
      if (conditions_[rank] == condition::dead) job_.kill(rank);
    }
    // A shape may come again, and is then run straight through if it is small.
    const std::uint64_t shapes = random_.below(1U << 30U);
    for (auto left = 1 + random_.below(5); left > 0; --left) {
      dice shape(shapes + random_.below(3));
      cases_.push_back(collective_case::any(shape, size_, shape.one_in(2) ? 3 : 24));
    }
    // Neither resets nor an interruption may make a call fail.
    if (is_resumable_) job_.reset_connections(static_cast<int>(random_.below(12)));
    if (random_.one_in(2)) finish_calls(random_.below(cases_.size()));
    if (is_resumable_ && random_.one_in(4)) interrupt(any_rank());
    if (closes) close_early(must_succeed);
    for (; mishaps > 0; --mishaps) {
      for (auto turns = random_.below(30 * size_); turns > 0; --turns)
        random_.one_in(4) ? start_next(any_rank()) : job_.step();
      strike(any_rank());
    }
    finish_calls();
    for (int rank = 0; rank < size_; ++rank) job_.freeze(rank, false);
    is_thawed_ = true;
    finish_calls();
    for (int rank = 0; rank < size_; ++rank) check_calls(rank, must_succeed);
  }

  std::uint64_t links_mended() {
    std::uint64_t sum = 0;
    for (int rank = 0; rank < size_; ++rank) {
      if (conditions_[rank] != condition::dead) sum += job_.node(rank).counts().snapshot().links_mended;
    }
    return sum;
  }

  /// Returns the ranks of the successor, or none.
  std::vector<condition> recover(std::uint64_t mishaps, tally& counts) {
    for (int rank = 0; rank < size_; ++rank) convene(rank);
    for (; mishaps > 0; --mishaps) disturb(any_rank());
    agreement_.run();

    std::map<std::uint64_t, const recovery_decision*> decisions;
    for (int rank = 0; rank < size_; ++rank) {
      const recovery_decision* const decided = agreement_.decision(rank);
      if (decided != nullptr) {
        insist(encode(*decisions.emplace(decided->group, decided).first->second) == encode(*decided),
               "one id has two rosters");
        counts.left_out += !std::ranges::binary_search(decided->survivors, rank);
      }
      insist(had_silence_ || lacks_majority() || agreement_.was_stopped(rank) || !agreement_.is_gone(rank),
             "a prompt rank does not go on");
    }
    insist(decisions.size() <= 1 || (rule_ == quorum::survivors && had_silence_ && agreement_.any_death_was_proven()),
           "the ranks disagree");

    std::vector<condition> next;
    int whole = 0;
    int inhabited = 0;
    for (const auto& [group, decided] : decisions) {
      check_decision(*decided);
      const std::vector<condition> members = members_of(*decided);
      const auto dead = std::ranges::count(members, condition::dead);
      whole += dead == 0;
      if (dead == std::ssize(decided->survivors)) continue;
      ++inhabited;
      next = members;
    }
    insist(whole <= 1, "two groups go on");
    ++counts.recoveries;
    counts.links_mended += links_mended();
    counts.straight_runs += job_.straight_runs();
    counts.without_successor += inhabited == 0;
    counts.rival_remnants += inhabited > 1;
    return next;
  }

 private:
  int any_rank() { return static_cast<int>(random_.below(size_)); }
  duration within(duration longest) { return duration(random_.below(longest.count())); }

  bool can_call(int rank) const {
    return conditions_[rank] != condition::dead && (conditions_[rank] != condition::frozen || is_thawed_);
  }

  void start_next(int rank) {
    if (can_call(rank) && calls_[rank].size() < cases_.size())
      calls_[rank].push_back(&job_.start(rank, cases_[calls_[rank].size()].request_of(rank)));
  }

  void finish_calls(std::size_t until = -1) {
    for (int rank = 0; rank < size_; ++rank) {
      for (std::size_t each = 0; each < std::min(until, cases_.size()); ++each) start_next(rank);
    }
    job_.run();
  }

  void interrupt(int rank) {
    for (auto turns = random_.below(30 * size_); turns > 0; --turns)
      random_.one_in(4) ? start_next(any_rank()) : job_.step();
    job_.cut_off(rank, job_.now() + within(duration(simulated_job::unreachable_timeout) * 2 / 3));
  }

  // Each rank closes as soon as its own calls are over, while the others may still need what it has sent.
  void close_early(bool must_succeed) {
    std::vector<simulated_job::call*> closes;
    for (int rank = 0; rank < size_; ++rank) {
      while (calls_[rank].size() < cases_.size()) start_next(rank);
      closes.push_back(&job_.start(rank, request(verb::close)));
    }
    job_.run();
    for (const simulated_job::call* const each : closes)
      insist(each->succeeded() || !must_succeed, "a close failed: " + (each->outcome ? each->outcome->message : ""));
  }

  bool lacks_majority() const {
    int running = 0;
    for (int rank = 0; rank < size_; ++rank) running += !agreement_.was_stopped(rank);
    return rule_ == quorum::majority && 2 * running <= size_;
  }

  void strike(int rank) {
    if (conditions_[rank] != condition::well) return;
    switch (random_.below(6)) {
      case 0: conditions_[rank] = condition::frozen; return job_.freeze(rank);
      case 1: conditions_[rank] = condition::cut_off; return job_.cut_off(rank);
      case 2:
        if (!calls_[rank].empty() && calls_[rank].back()->completions == 0)
          job_.node(rank).cancel(*calls_[rank].back(), errc::cancelled, "cancelled");
        return;
      default: conditions_[rank] = condition::dead; return job_.kill(rank);
    }
  }

  void check_calls(int rank, bool must_succeed) {
    for (std::size_t number = 0; number < calls_[rank].size(); ++number) {
      const simulated_job::call& made = *calls_[rank][number];
      insist(made.completions == 1 || (made.completions == 0 && !can_call(rank)),
             "a call did not complete exactly once");
      insist(made.succeeded() || !must_succeed,
             "a call failed for no reason: " + (made.outcome ? made.outcome->message : ""));
      if (!made.succeeded()) continue;
      const std::string fault = cases_[number].fault_of(rank);
      insist(fault.empty(), fault);
    }
  }

  void convene(int rank) {
    if (conditions_[rank] == condition::dead) return agreement_.kill(0s, rank);
    node& ended = job_.node(rank);
    ended.abort(errc::aborted, "aborted");
    agreement::setup& given = setups_[rank] = {rank, size_, ended.first_incomplete(),
                                               ended.fault() ? std::optional(*ended.fault()) : std::nullopt};
    given.fresh_group = rank + 1;
    given.quorum = rule_;
    if (size_ < 6 && random_.one_in(8)) given.applicants.push_back({.id = given.fresh_group});
    const bool is_late = conditions_[rank] == condition::frozen;
    agreement_.arrive(within(is_late             ? 3 * patience
                             : random_.one_in(8) ? duration(400ms)
                                                 : 1ms),
                      patience, given, random_.one_in(2));
    had_silence_ |= conditions_[rank] != condition::well || given.cause->code == errc::timed_out;
    if (conditions_[rank] != condition::cut_off) return;
    const duration heals = any_length();
    for (int other = 0; other < size_; ++other) agreement_.cut(0s, heals, rank, other);
  }

  duration any_length() { return random_.one_in(3) ? simulated_agreement::for_good : within(4 * patience); }

  // Ballots take place as soon as all have arrived, or else at the deadline and after each phase timeout.
  duration any_moment() {
    if (random_.one_in(8)) return within(3 * patience);
    const duration overtime = random_.one_in(2) ? 0s : random_.below(5) * agreement::phase_timeout_for(size_);
    return (had_silence_ && random_.one_in(2) ? patience + overtime : 0s) + within(random_.one_in(2) ? 3ms : 25ms);
  }

  void disturb(int rank) {
    const duration when = any_moment();
    const duration until = when + any_length();
    // Only a strict majority is safe from a firewall that fakes deaths.
    if (rule_ == quorum::majority && random_.one_in(3)) return reject_across(random_.below(1U << size_));
    switch (random_.below(8)) {
      case 0: return agreement_.cancel(when, rank);
      case 1: return agreement_.reset(when, rank);
      case 2: agreement_.freeze(when, until, rank); break;
      case 3: agreement_.cut(when, until, rank, any_rank()); break;
      case 4: partition(when, until, random_.below(1U << size_)); break;
      default: return agreement_.kill(when, rank);
    }
    had_silence_ = true;
  }

  void partition(duration from, duration until, std::uint64_t sides) {
    for (int rank = 0; rank < size_; ++rank) {
      for (int other = 0; other < rank; ++other) {
        if (((sides >> rank) & 1U) != ((sides >> other) & 1U)) agreement_.cut(from, until, rank, other);
      }
    }
  }

  void reject_across(std::uint64_t sides) {
    for (int rank = 0; rank < size_; ++rank) {
      for (int other = 0; other < rank; ++other) {
        if (((sides >> rank) & 1U) != ((sides >> other) & 1U) && !random_.one_in(8)) agreement_.reject(rank, other);
      }
    }
    had_silence_ = true;
  }

  void check_decision(const recovery_decision& decided) {
    insist(rule_ == quorum::survivors || 2 * std::ssize(decided.survivors) > size_, "a minority goes on");
    std::size_t succeeded_on_all = cases_.size();
    std::size_t applicants = 0;
    for (const int rank : decided.survivors) {
      const auto first_failure = std::ranges::find_if_not(calls_[rank], &simulated_job::call::succeeded);
      succeeded_on_all = std::min<std::size_t>(succeeded_on_all, first_failure - calls_[rank].begin());
      applicants += setups_[rank].applicants.size();
    }
    insist(decided.first_incomplete == succeeded_on_all, "first_incomplete is wrong");
    insist(decided.newcomers.size() == applicants, "the newcomers are not the survivors' applicants");
  }

  // Whoever has not joined it, for whatever reason, will soon be gone.
  std::vector<condition> members_of(const recovery_decision& decided) const {
    std::vector<condition> members;
    for (const int rank : decided.survivors) {
      const bool has_joined = !agreement_.is_gone(rank) && agreement_.decision(rank)->group == decided.group;
      members.push_back(has_joined ? condition::well : condition::dead);
    }
    members.resize(members.size() + decided.newcomers.size(), condition::well);
    return members;
  }

  dice& random_;
  quorum rule_;
  bool is_resumable_;
  int size_;
  std::vector<condition> conditions_;
  std::vector<collective_case> cases_;
  simulated_job job_;
  std::vector<std::vector<simulated_job::call*>> calls_;
  simulated_agreement agreement_;
  std::vector<agreement::setup> setups_;
  bool is_thawed_ = false;
  /// Some rank may have been silent for long enough to be left out.
  bool had_silence_ = false;
};

void live_through(std::uint64_t seed, tally& counts) {
  dice random(seed);
  // Only in a job of ten or more do votes have to be passed on.
  std::vector<condition> ranks(random.one_in(40) ? 10 + random.below(21) : 2 + random.below(6), condition::well);
  const quorum rule = random.one_in(3) ? quorum::majority : quorum::survivors;
  for (auto troubled = 1 + random.below(2); troubled > 0 && !ranks.empty(); --troubled) {
    epoch current(random, ranks, rule);
    current.run_collectives(random.below(3));
    ranks = current.recover(random.below(5), counts);
  }
  // Once it is left in peace, the job gets back to work after one more recovery at most.
  if (std::ranges::count(ranks, condition::dead) > 0) {
    epoch doomed(random, ranks, quorum::survivors);
    doomed.run_collectives(0);
    ranks = doomed.recover(0, counts);
    insist(!ranks.empty() && std::ranges::count(ranks, condition::dead) == 0, "an undisturbed recovery failed");
  }
  if (!ranks.empty()) epoch(random, ranks, rule).run_collectives(0, true);
}

BOOST_AUTO_TEST_CASE(no_seed_breaks_a_guarantee) {
  tally counts;
  const std::uint64_t seeds = for_each_seed([&](std::uint64_t seed) { live_through(seed, counts); });
  fmt::print(
      "{} seeds, {} mends, {} recoveries: {} without a successor, {} with rival remnants; {} ranks learnt that they "
      "were left "
      "out\n",
      seeds, counts.links_mended, counts.recoveries, counts.without_successor, counts.rival_remnants, counts.left_out);
  BOOST_TEST(counts.recoveries > 0);
  BOOST_TEST(((counts.straight_runs > 0 && counts.links_mended > 0) || seeds < 40));
}

BOOST_AUTO_TEST_SUITE_END()
