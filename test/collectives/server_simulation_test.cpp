// Each seed is one job whose ranks serve requests in orders of their own: keyed collectives or messages, of which some
// are given up. The limits are tiny, so that credit runs out and backlogs fill.

#include "test/support/collective_case.hpp"
#include "test/support/seeds.hpp"
#include "test/support/simulated_job.hpp"

#include <fmt/core.h>

#include <algorithm>

BOOST_AUTO_TEST_SUITE(server_simulation_test)

using namespace rondo;
using namespace rondo::detail;
using namespace rondo::test;
using namespace std::chrono_literals;

using call = simulated_job::call;
using action = std::function<void()>;

class server_job {
 public:
  explicit server_job(std::uint64_t seed)
      : random(seed),
        size(1 + static_cast<int>(random.below(random.one_in(8) ? 9 : 4))),
        is_resumable(random.one_in(3)),
        job(random, random_topology(random, size),
            {random.one_in(2) ? algorithm::automatic : random.pick(all_algorithms), false, 16 + random.below(100)},
            false, is_resumable,
            {.eager_limit = random.below(300),
             .backlog_messages = random.below(6),
             .credit_window = std::size_t{256} << random.below(6),
             .largest_small_key = random.below(200),
             .most_large_keys = random.below(3)}) {
    if (is_resumable) job.reset_connections(static_cast<int>(random.below(8)));
  }

  int any_rank() { return static_cast<int>(random.below(size)); }

  /// Does them in any order, with the job running in between.
  void interleave(std::vector<action> actions) {
    for (; !actions.empty(); actions.pop_back()) {
      std::swap(actions[random.below(actions.size())], actions.back());
      actions.back()();
      for (auto turns = random.one_in(2) ? 0 : random.below(8 * size); turns > 0; --turns) job.step();
    }
  }

  void close() {
    std::vector<call*> closes(size);
    for (int rank = 0; rank < size; ++rank) closes[rank] = &job.start(rank, request(verb::close));
    job.run();
    for (const call* const each : closes) insist(each->succeeded(), "a close failed: " + reason_of(*each));
  }

  static std::string reason_of(const call& made) { return made.outcome ? made.outcome->message : "none"; }

  dice random;
  int size;
  bool is_resumable;
  simulated_job job;
};

class keyed_request {
 public:
  enum class fate : std::uint8_t { well, absent, late, cancelled, mismatched, refused };

  keyed_request(server_job& world, std::uint64_t key, bool may_go_wrong)
      : world_(world),
        key_(key),
        fate_(may_go_wrong && world.size > 1 && world.random.one_in(2) ? static_cast<fate>(1 + world.random.below(5))
                                                                       : fate::well),
        odd_rank_(world.any_rank()),
        usual_(collective_case::any(world.random, world.size, world.random.one_in(2) ? 3 : 40)),
        odd_(collective_case::any(world.random, world.size, 10)),
        calls_(world.size) {}

  void plan(std::vector<action>& actions) {
    for (int rank = 0; rank < world_.size; ++rank) {
      if (rank != odd_rank_ || !is_missed()) actions.emplace_back([this, rank] { start(rank); });
    }
    if (fate_ != fate::cancelled) return;
    actions.emplace_back([this] {
      if (calls_[odd_rank_] != nullptr) world_.job.cancel(odd_rank_, *calls_[odd_rank_]);
    });
  }

  /// Once the others have given up. Until that news has arrived, it may still get the right result.
  void start_late(bool has_news_arrived) {
    if (fate_ != fate::late) return;
    may_late_call_succeed_ = !has_news_arrived;
    start(odd_rank_);
  }

  /// Returns how many calls failed.
  int check() const {
    int failures = 0;
    for (int rank = 0; rank < world_.size; ++rank) {
      if (calls_[rank] == nullptr) continue;
      const call& made = *calls_[rank];
      const std::string story = fmt::format("key {} on rank {}: {}", key_, rank, server_job::reason_of(made));
      insist(made.completions == 1, "it did not complete once: " + story);
      if (made.succeeded()) {
        insist(fate_ == fate::well || fate_ == fate::cancelled || (rank == odd_rank_ && may_late_call_succeed_),
               "it succeeded: " + story);
        insist(usual_.fault_of(rank).empty(), usual_.fault_of(rank));
      } else {
        insist(is_explained(rank, made), "the wrong failure: " + story);
        ++failures;
      }
    }
    return failures;
  }

  /// The contract for using its key again.
  bool have_all_called() const { return fate_ != fate::absent; }

 private:
  bool is_missed() const { return fate_ == fate::absent || fate_ == fate::late; }

  void start(int rank) {
    const bool differs = fate_ == fate::mismatched && rank == odd_rank_;
    request what = (differs && key_ % 2 == 0 ? odd_ : usual_).request_of(rank);
    if (fate_ == fate::refused && rank == odd_rank_) what = request(verb::broadcast, {}, {}, world_.size);
    what.options = {.tag = differs ? 1U : 0U, .key = key_};
    if (fate_ != fate::well) what.options.deadline = world_.job.now() + 3s;
    calls_[rank] = &world_.job.start(rank, what);
  }

  bool is_explained(int rank, const call& made) const {
    const std::vector<culprit>& blamed = made.outcome->culprits;
    const bool blames_odd_rank = std::ranges::count(blamed, odd_rank_, &culprit::rank) == 1;
    // A rank that calls after the others have given up can only wait for its deadline.
    switch (fate_) {
      case fate::well: return false;
      case fate::cancelled:
        return made.code() == errc::timed_out ||
               (made.code() == errc::cancelled &&
                (blames_odd_rank || made.outcome->message.find("has given up") != std::string::npos));
      case fate::refused: return made.code() == (rank == odd_rank_ ? errc::invalid_argument : errc::timed_out);
      case fate::mismatched:
        return made.code() == errc::timed_out || (made.code() == errc::mismatch && blames_odd_rank);
      default: return made.code() == errc::timed_out && (rank == odd_rank_ || (blames_odd_rank && blamed.size() == 1));
    }
  }

  server_job& world_;
  std::uint64_t key_;
  fate fate_;
  int odd_rank_;
  bool may_late_call_succeed_ = false;
  collective_case usual_, odd_;
  std::vector<call*> calls_;
};

int serve_keys(std::uint64_t seed) {
  server_job world(seed);
  std::deque<keyed_request> requests;
  std::vector<std::uint64_t> keys(1 + world.random.below(12));
  for (std::size_t at = 0; at < keys.size(); ++at) keys[at] = (seed * 100) + at;
  int failures = 0;
  // Each round uses the keys again as soon as it may, while messages of the last may still be on their way.
  for (const bool may_go_wrong : {true, true, false}) {
    const std::size_t first = requests.size();
    std::vector<action> actions;
    for (const std::uint64_t key : keys) requests.emplace_back(world, key, may_go_wrong).plan(actions);
    std::vector<call*> ordered;
    for (int rank = 0; rank < world.size; ++rank)
      actions.emplace_back([&, rank] { ordered.push_back(&world.job.start(rank, request(verb::barrier))); });
    world.interleave(std::move(actions));
    world.job.run();
    const bool pauses = world.random.one_in(2);
    if (pauses) world.job.run_for(1s);
    for (std::size_t at = first; at < requests.size(); ++at) requests[at].start_late(pauses);
    world.job.run();
    for (const call* const each : ordered) insist(each->succeeded(), server_job::reason_of(*each));
    for (std::size_t at = first; at < requests.size(); ++at) {
      failures += requests[at].check();
      if (!requests[at].have_all_called()) keys[at - first] += 20;
    }
  }
  if (world.random.one_in(2)) {
    world.job.run_for(5s);
    for (int rank = 0; rank < world.size; ++rank)
      insist(world.job.node(rank).held_for_keys() == 0, "messages are held for keys that have ended");
  }
  world.close();
  return failures;
}

BOOST_AUTO_TEST_CASE(no_seed_breaks_a_guarantee_of_keys) {
  std::uint64_t failures = 0;
  const std::uint64_t seeds = for_each_seed([&](std::uint64_t seed) { failures += serve_keys(seed); });
  fmt::print("{} seeds: {} keyed calls failed alone\n", seeds, failures);
  BOOST_TEST((failures > 0 || seeds < 40));
}

// A frozen rank withdraws nothing, and goes on sending when it thaws, though its first messages have expired.
BOOST_AUTO_TEST_CASE(no_seed_gives_a_late_caller_the_wrong_part_of_an_expired_call) {
  for_each_seed([&](std::uint64_t seed) {
    server_job world(seed);
    collective_case chosen = collective_case::any(world.random, world.size, 40);
    const int late = world.any_rank();
    const int frozen = world.any_rank();
    std::vector<call*> calls(world.size);
    const auto start = [&](int rank) {
      request what = chosen.request_of(rank);
      what.options = {.deadline = world.job.now() + 1s, .key = 1};
      calls[rank] = &world.job.start(rank, what);
    };
    for (int rank = 0; rank < world.size; ++rank) {
      if (rank != late) start(rank);
    }
    for (auto turns = world.random.below(20 * world.size); turns > 0; --turns) world.job.step();
    world.job.freeze(frozen, frozen != late);
    world.job.run_for(2s);
    start(late);
    world.job.freeze(frozen, false);
    world.job.run();
    for (int rank = 0; rank < world.size; ++rank) {
      insist(calls[rank]->succeeded()
                 ? chosen.fault_of(rank).empty()
                 : calls[rank]->code() == errc::timed_out || calls[rank]->code() == errc::cancelled,
             server_job::reason_of(*calls[rank]));
    }
    world.close();
  });
}

// Every element of a message is its number.
class message_traffic {
 public:
  explicit message_traffic(std::uint64_t seed) : world_(seed), random_(world_.random) {}

  /// Returns how many sends or receives were given up.
  std::size_t run() {
    std::vector<action> actions;
    for (auto left = 1 + random_.below(60); left > 0; --left) {
      actions.emplace_back([this] { send(); });
      if (random_.one_in(2)) actions.emplace_back([this] { receive(world_.any_rank(), any_match()); });
      if (random_.one_in(4)) actions.emplace_back([this] { give_up_any(); });
    }
    world_.interleave(std::move(actions));
    // Enough for all that is left. The close cancels the rest.
    for (const transfer& each : sends_) receive(each.peer, {});
    while (std::ranges::any_of(sends_, [](const transfer& each) { return each.made->completions == 0; }))
      world_.job.step();
    world_.job.run_for(2s);
    world_.close();
    return check();
  }

 private:
  static constexpr int poison = -1;

  struct transfer {
    int rank;
    int peer;
    std::uint64_t tag;
    match wanted;
    std::vector<int> data;
    message arrival;
    call* made = nullptr;
    bool was_cancelled = false;
  };

  match any_match() {
    return {random_.one_in(2) ? std::optional(world_.any_rank()) : std::nullopt,
            random_.one_in(2) ? std::optional(random_.below(3)) : std::nullopt};
  }

  void send() {
    const auto number = static_cast<int>(sends_.size());
    transfer& added = sends_.emplace_back(transfer{world_.any_rank(), world_.any_rank(), random_.below(3)});
    added.data.assign(1 + random_.below(random_.one_in(2) ? 10 : 150), number);
    request what(verb::send, added.data, {}, added.peer);
    what.options = {.tag = added.tag, .fail_alone = random_.one_in(2)};
    added.made = &world_.job.start(added.rank, what);
  }

  void receive(int rank, const match& wanted) {
    transfer& added = receives_.emplace_back(transfer{.rank = rank, .wanted = wanted});
    if (random_.one_in(2)) added.data.resize(150);
    request what(added.data.empty() ? verb::recv_message : verb::recv_some, added.data, wanted);
    what.options.deadline = no_deadline;
    what.arrival = &added.arrival;
    added.made = &world_.job.start(rank, what);
  }

  // Its buffer is poisoned, which must neither reach a receiver nor be overwritten.
  void give_up_any() {
    std::deque<transfer>& among = random_.one_in(2) ? sends_ : receives_;
    if (among.empty()) return;
    transfer& chosen = among[among.size() - 1 - random_.below(std::min<std::size_t>(among.size(), 4))];
    if (chosen.made->completions > 0 || (&among == &sends_ && !chosen.made->fails_alone)) return;
    world_.job.cancel(chosen.rank, *chosen.made);
    insist(chosen.made->code() == errc::cancelled, "a cancellation did not end its call");
    chosen.was_cancelled = true;
    std::ranges::fill(chosen.data, poison);
  }

  int number_in(transfer& received) const {
    const receipt& got = message_access::receipt_of(received.arrival);
    const std::span<const int> data =
        received.data.empty() ? received.arrival.as<int>() : std::span(received.data).first(got.count);
    insist(data[0] >= 0 && std::cmp_less(data[0], sends_.size()), "a message is rubbish");
    const transfer& sent = sends_[data[0]];
    insist(std::cmp_equal(std::ranges::count(data, data[0]), sent.data.size()) && data.size() == sent.data.size(),
           "a message is wrong");
    insist(got.source == sent.rank && got.tag == sent.tag && fits(sent, received), "a message went astray");
    return data[0];
  }

  static bool fits(const transfer& sent, const transfer& received) {
    return sent.peer == received.rank && received.wanted.source.value_or(sent.rank) == sent.rank &&
           received.wanted.tag.value_or(sent.tag) == sent.tag;
  }

  std::size_t check() {
    std::vector<std::pair<const transfer*, int>> taken;
    for (transfer& each : receives_) {
      insist(each.made->completions == 1, "a receive did not complete once");
      insist(!each.was_cancelled || std::ranges::count(each.data, poison) == std::ssize(each.data),
             "a buffer was written late");
      insist(each.made->succeeded() || each.made->code() == errc::cancelled, server_job::reason_of(*each.made));
      if (!each.made->succeeded()) continue;
      const int number = number_in(each);
      for (const auto& [earlier, its_number] : taken) {
        const bool is_rival = sends_[its_number].rank == sends_[number].rank && fits(sends_[number], *earlier);
        insist(!is_rival || its_number < number, "a sender's order was lost");
      }
      taken.emplace_back(&each, number);
    }
    for (const transfer& each : sends_)
      insist(each.made->succeeded() || each.was_cancelled, server_job::reason_of(*each.made));
    const std::size_t given_up = std::ranges::count(sends_, true, &transfer::was_cancelled) +
                                 std::ranges::count(receives_, true, &transfer::was_cancelled);
    insist(taken.size() + given_up >= sends_.size(), "a message was lost");
    return given_up;
  }

  server_job world_;
  dice& random_;
  std::deque<transfer> sends_, receives_;
};

BOOST_AUTO_TEST_CASE(no_seed_breaks_a_guarantee_of_messages) {
  std::uint64_t given_up = 0;
  const std::uint64_t seeds = for_each_seed([&](std::uint64_t seed) { given_up += message_traffic(seed).run(); });
  fmt::print("{} seeds: {} sends and receives were given up\n", seeds, given_up);
  BOOST_TEST((given_up > 0 || seeds < 40));
}

BOOST_AUTO_TEST_CASE(a_large_job_names_the_missing_rank_without_asking_all) {
  constexpr int size = 70;
  constexpr int missing = 37;
  dice random(1);
  simulated_job job(random, topology(std::vector<std::uint64_t>(size)), {algorithm::recursive_doubling});
  request what(verb::barrier);
  what.options = {.deadline = job.now() + 1s, .key = 1};
  std::vector<call*> calls;
  for (int rank = 0; rank < size; ++rank) {
    if (rank != missing) calls.push_back(&job.start(rank, what));
  }
  job.run();
  for (const call* const each : calls) {
    BOOST_REQUIRE(each->code() == errc::timed_out);
    BOOST_TEST((each->outcome->culprits == std::vector<culprit>{{missing, "host37"}}), each->outcome->message);
  }
  BOOST_TEST(std::ranges::count(job.node(0).links().open_links(), lane::keyed, &link_id::lane) < size / 2);
}

struct two_ranks {
  call& send(int rank, int peer, std::span<int> data, const call_options& how = {}) {
    request what(verb::send, data, {}, peer);
    what.options = how;
    return job.start(rank, what);
  }

  /// Rank 0's receive of a message that rank 1 offers just before it freezes.
  call& receive_from_frozen_rank(const call_options& sent_with) {
    send(1, 0, large, sent_with);
    job.run_for(100ms);
    job.freeze(1);
    request what(verb::recv_message, {}, match());
    what.options.deadline = no_deadline;
    what.arrival = &arrival;
    return job.start(0, what);
  }

  std::vector<int> large = std::vector<int>(10'000);
  message arrival;
  dice random{1};
  simulated_job job{random, topology(std::vector<std::uint64_t>(2)), {}, false, false, {.backlog_messages = 1}};
};

BOOST_FIXTURE_TEST_CASE(a_message_that_expires_on_its_way_lets_go_of_its_receive, two_ranks) {
  const call& receive = receive_from_frozen_rank({.deadline = job.now() + 1s, .fail_alone = true});
  job.run();
  BOOST_TEST((receive.code() == errc::timed_out && !job.node(0).fault()));
  BOOST_TEST(receive.outcome->message.ends_with("the send's deadline passed"), receive.outcome->message);
}

BOOST_FIXTURE_TEST_CASE(a_close_does_not_wait_for_ever_for_a_frozen_sender, two_ranks) {
  const call& receive = receive_from_frozen_rank({});
  job.start(0, request(verb::close));
  job.run();
  BOOST_TEST((receive.code() == errc::cancelled));
}

BOOST_FIXTURE_TEST_CASE(a_frozen_rank_is_named_though_its_channel_has_no_room_for_the_question, two_ranks) {
  job.freeze(1);
  request what(verb::all_reduce, std::span(large).first(1), std::span(large).last(1));
  const call* last = nullptr;
  for (std::uint64_t key = 0; key < 1000; ++key) {
    what.options = {.deadline = job.now() + 1s, .key = key};
    last = &job.start(0, what);
  }
  job.run();
  BOOST_TEST(last->outcome->message.find("rank 1 (host1) is not answering") != std::string::npos,
             last->outcome->message);
}

BOOST_FIXTURE_TEST_CASE(a_full_backlog_does_not_make_a_rank_wait_for_itself, two_ranks) {
  send(1, 0, {});
  job.run_for(100ms);
  BOOST_TEST(send(0, 0, {}).succeeded());
}

BOOST_FIXTURE_TEST_CASE(a_small_send_to_a_rank_that_has_closed_succeeds, two_ranks) {
  send(0, 1, {});
  job.run_for(100ms);
  job.start(1, request(verb::close));
  job.run_for(2 * simulated_job::timeout);
  BOOST_TEST(job.node(0).has_ended({1, lane::point_to_point}));
  const call& plain = send(0, 1, {});
  const call& alone = send(0, 1, {}, {.fail_alone = true});
  job.run();
  BOOST_TEST((plain.succeeded() && alone.code() == errc::rank_left));
}

BOOST_FIXTURE_TEST_CASE(a_rank_that_was_frozen_does_not_call_its_peer_frozen, two_ranks) {
  request what(verb::barrier);
  what.options = {.deadline = job.now() + 100ms, .key = 1};
  const call& made = job.start(0, what);
  job.run_for(10ms);
  job.freeze(0);
  job.run_for(1s);
  job.freeze(0, false);
  job.run();
  BOOST_TEST(made.outcome->message.ends_with("nothing has come from rank 1 (host1)"), made.outcome->message);
}

BOOST_AUTO_TEST_SUITE_END()
