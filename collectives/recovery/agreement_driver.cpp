#include "collectives/recovery/agreement_driver.hpp"

#include "net/bootstrap/reach.hpp"
#include "net/socket/system_calls.hpp"
#include "runtime/errors/raise.hpp"

#include <algorithm>

namespace rondo::detail {
namespace {

// In a large job, passing each vote on by itself would take far more messages than waiting for the next few.
constexpr std::chrono::microseconds pause_for_each_rank{100};
constexpr std::chrono::microseconds longest_pause_in_telling{50'000};

using framed_message = std::shared_ptr<const std::vector<std::byte>>;

framed_message frame_of(const agreement_message& told) {
  return std::make_shared<const std::vector<std::byte>>(encode(encode(told)));
}

asio::awaitable<void> repeat_decision(socket caller, framed_message decided) {
  co_await caller.async_send(*decided);
  // Closing with unread input could lose what was sent, so the caller hangs up first.
  for (;;) co_await receive_frame(caller, join_reply::longest);
}

// Gives an agreement its connections, its proofs of death and its clock.
class agreement_driver : public std::enable_shared_from_this<agreement_driver> {
 public:
  agreement_driver(std::shared_ptr<switchboard> board, std::shared_ptr<const roster> job, agreement::setup given)
      : board_(std::move(board)),
        job_(std::move(job)),
        rank_(given.rank),
        state_(std::move(given), clock::now()),
        changed_(board_->strand()) {}

  asio::awaitable<void> run() {
    board_->connect(group(),
                    [weak = weak_from_this()](socket caller) { return converse(weak.lock(), std::move(caller)); });
    for (time_point next = react(); !state_.is_over(); next = react()) co_await changed_.wait(next);
  }

  void stop() {
    is_stopped_ = true;
    if (state_.decision() == nullptr) {
      board_->disconnect(group());
    } else {
      board_->conclude(group(), [decided = frame_of(state_.current(clock::now(), 0))](socket caller) {
        return repeat_decision(std::move(caller), decided);
      });
    }
    for (auto& [peer, dialling] : contacts_) dialling.cancel();
    for (const std::weak_ptr<line>& each : std::exchange(lines_, {})) {
      if (const std::shared_ptr<line> open = each.lock()) open->connection.close();
    }
  }

  recovery_decision result() const {
    const recovery_decision* const decided = state_.decision();
    if (decided == nullptr) throw error(lack_of_quorum());
    if (std::ranges::binary_search(decided->survivors, rank_)) return *decided;
    const std::string& host = job_->members[rank_].host;
    throw error(
        {errc::no_quorum,
         fmt::format("rank {} ({}) missed the recovery's deadline and was left out: the job went on with {} {}", rank_,
                     host, decided->survivors.size() == 1 ? "rank" : "ranks", format_ranks(decided->survivors)),
         {{rank_, host}}});
  }

 private:
  struct line {
    socket connection;
    /// The version of the agreement that it has been sent.
    std::uint64_t told = 0;
    bool is_sending = false;
    /// Until then the peer may be late, and would only pile up what it is sent.
    bool has_spoken = false;
  };

  std::uint64_t group() const noexcept { return ~job_->group; }

  // Returns when it next needs to be called.
  time_point react() {
    const time_point now = clock::now();
    state_.advance(now);
    follow_contacts();
    if (now < next_telling_ && !state_.is_over()) return std::min(state_.alarm(), next_telling_);
    std::erase_if(lines_, [](const std::weak_ptr<line>& each) { return each.expired(); });
    std::map<std::uint64_t, framed_message> frames;
    for (const std::weak_ptr<line>& each : lines_) {
      const std::shared_ptr<line> to = each.lock();
      if (to->is_sending || to->told == state_.version() || (to->told != 0 && !to->has_spoken)) continue;
      framed_message& frame = frames[to->told];
      if (!frame) frame = frame_of(state_.current(now, to->told));
      tell(to, frame);
      next_telling_ = now + std::min(pause_for_each_rank * job_->size(), longest_pause_in_telling);
    }
    return state_.alarm();
  }

  void tell(const std::shared_ptr<line>& to, const framed_message& frame) {
    to->told = state_.version();
    to->is_sending = true;
    to->connection.async_send(*frame, [self = shared_from_this(), to, frame](error_code) {
      to->is_sending = false;
      if (to->told != self->state_.version()) self->changed_.notify();
    });
  }

  void follow_contacts() {
    for (auto& [peer, dialling] : contacts_) {
      if (!state_.contacts().contains(peer)) dialling.cancel();
    }
    std::erase_if(contacts_, [&](const auto& each) { return !state_.contacts().contains(each.first); });
    for (const int peer : state_.contacts()) {
      const auto [entry, is_new] = contacts_.try_emplace(peer, board_->strand());
      if (is_new) entry->second.spawn(stay_in_touch(shared_from_this(), peer));
    }
  }

  // Throws when the connection ends.
  static asio::awaitable<void> converse(std::shared_ptr<agreement_driver> self, socket connection) {
    if (!self || self->is_stopped_) co_return;
    // A caller whose host has fallen silent must not keep a descriptor for good.
    keep_alive(connection.native_handle(), self->limits_.stuck);
    const auto with = std::make_shared<line>(line{std::move(connection)});
    self->lines_.push_back(with);
    self->changed_.notify();
    for (;;) {
      auto theirs = co_await receive_message<agreement_message>(with->connection, join_reply::longest);
      const std::uint64_t before = self->state_.version();
      self->state_.hear(std::move(theirs), clock::now());
      if (!std::exchange(with->has_spoken, true) || self->state_.version() != before) self->changed_.notify();
    }
  }

  static asio::awaitable<void> stay_in_touch(std::shared_ptr<agreement_driver> self, int peer) {
    constexpr clock::duration longest_pause = std::chrono::milliseconds(100);
    const clock::duration longest_silence = longest_silence_in_agreement(self->board_->settings(), *self->job_);
    clock::duration patience = longest_silence;
    for (clock::duration pause = std::chrono::microseconds(100); !self->is_stopped_;
         pause = std::min(2 * pause, longest_pause)) {
      bool has_connected = false;
      try {
        socket connection = co_await self->dial(peer, patience);
        has_connected = true;
        self->note_held(peer);
        co_await converse(self, std::move(connection));
      } catch (const error& trouble) {
        self->board_->log().debug("recovery: rank {}: {}", peer, trouble.what());
        const bool is_silent = trouble.code() == errc::unreachable;
        if (trouble.code() == errc::connection_refused) self->state_.mark_dead(peer);
        if (is_silent && !has_connected) self->state_.note_silence(peer, clock::now());
        // The silence for which the kernel has ended a connection counts too.
        patience = longest_silence - (is_silent ? self->limits_.stuck : clock::duration::zero());
      }
      self->state_.note_contact(peer, false);
      self->changed_.notify();
      co_await sleep_until(clock::now() + pause);
    }
  }

  void note_held(int peer) {
    state_.note_contact(peer, true);
    changed_.notify();
  }

  // A Unix socket also refuses when its backlog is full, so only TCP's refusal counts. On this host one address is as
  // good as all, some of which may take seconds to fail.
  asio::awaitable<socket> dial(int peer, clock::duration patience) {
    member callee = job_->members[peer];
    if (callee.host_key != board_->self().host_key) {
      const std::function<void()> on_busy = [this, peer] { note_held(peer); };
      answered_call call = co_await reach(board_, callee, group(), socket_type::bootstrap, limits_, patience, on_busy);
      co_return std::move(call.connection);
    }
    state_.note_contact(peer, true);  // This host is not silent.
    try {
      co_return co_await board_->dial(callee, group(), socket_type::proxy);
    } catch (const error& trouble) {
      if (trouble.code() == errc::connection_refused && !callee.addresses.empty()) callee.addresses.resize(1);
    }
    co_return co_await board_->dial(callee, group(), socket_type::bootstrap);
  }

  failure lack_of_quorum() const {
    failure why = make_failure(errc::no_quorum, "rank {} ({}) has no quorum of the {} ranks: ", rank_,
                               job_->members[rank_].host, job_->size());
    const std::vector<int> missing = state_.missing();
    for (const int rank : missing) why.culprits.push_back({rank, job_->members[rank].host});
    if (board_->settings().quorum == quorum::majority && 2 * state_.living() <= job_->size()) {
      why.message +=
          fmt::format("RONDO_QUORUM=majority needs more than half, and {} are dead", job_->size() - state_.living());
    } else if (missing.empty()) {
      why.message += "it was silent past a deadline, and the others may have gone on without it";
    } else {
      why.message += fmt::format("there is neither an answer nor proof of death from rank {} ({})", missing.front(),
                                 why.culprits.front().host);
      if (missing.size() > 1) why.message += ", nor from " + format_ranks({missing.begin() + 1, missing.end()});
    }
    return why;
  }

  std::shared_ptr<switchboard> board_;
  std::shared_ptr<const roster> job_;
  int rank_;
  agreement state_;
  strand_event changed_;
  outage_limits limits_{board_->settings().unreachable_timeout, job_->network};
  /// The task that dials each contact.
  std::map<int, task_group> contacts_;
  std::vector<std::weak_ptr<line>> lines_;
  time_point next_telling_;
  bool is_stopped_ = false;
};

}  // namespace

clock::duration longest_silence_in_agreement(const options& settings, const roster& job) {
  const outage_limits limits(settings.unreachable_timeout, job.network);
  return limits.give_up - std::min<clock::duration>(agreement::phase_timeout_for(job.size()), limits.stuck);
}

asio::awaitable<recovery_decision> run_agreement(std::shared_ptr<switchboard> board, std::shared_ptr<const roster> job,
                                                 agreement::setup given) {
  const auto driver = std::make_shared<agreement_driver>(std::move(board), std::move(job), std::move(given));
  try {
    co_await driver->run();
  } catch (...) {
    driver->stop();
    throw;
  }
  driver->stop();
  co_return driver->result();
}

}  // namespace rondo::detail
