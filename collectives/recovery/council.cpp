#include "collectives/recovery/council.hpp"

#include "runtime/errors/raise.hpp"

#include <algorithm>

namespace rondo::detail {
namespace {

using framed_stance = std::shared_ptr<const std::vector<std::byte>>;

// One buffer, so that two sends on a connection cannot interleave.
framed_stance frame_of(const stance& told) {
  return std::make_shared<const std::vector<std::byte>>(encode(encode(told)));
}

asio::awaitable<void> send_stance(std::shared_ptr<socket> line, framed_stance told) {
  co_await line->async_send(*told);
}

asio::awaitable<void> repeat_decision(socket caller, framed_stance decided) {
  co_await caller.async_send(*decided);
  // Closing with unread input could lose what was sent, so the caller hangs up first.
  for (;;) co_await receive_frame(caller, join_reply::longest);
}

// Gives an agreement its connections, its proofs of death and its clock.
class council : public std::enable_shared_from_this<council> {
 public:
  council(std::shared_ptr<switchboard> board, std::shared_ptr<const roster> job, agreement::setup given)
      : board_(std::move(board)),
        job_(std::move(job)),
        rank_(given.rank),
        state_(std::move(given), clock::now()),
        changed_(board_->strand()),
        tasks_(board_->strand()) {}

  asio::awaitable<void> sit() {
    board_->connect(group(),
                    [weak = weak_from_this()](socket caller) { return converse(weak.lock(), std::move(caller)); });
    for (react(); !state_.is_over(); react()) co_await changed_.wait(state_.alarm());
  }

  void adjourn() {
    is_adjourned_ = true;
    switchboard::call_handler for_latecomers;
    if (state_.decision() != nullptr) {
      for_latecomers = [decided = frame_of(state_.current(clock::now()))](socket caller) {
        return repeat_decision(std::move(caller), decided);
      };
    }
    board_->disconnect(group(), std::move(for_latecomers));
    tasks_.cancel();
    for (const std::shared_ptr<socket>& line : std::exchange(lines_, {})) line->close();
  }

  succession result() const {
    const succession* const decided = state_.decision();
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
  std::uint64_t group() const noexcept { return ~job_->group; }

  void react() {
    if (is_adjourned_) return;
    const time_point now = clock::now();
    state_.advance(now);
    if (std::exchange(told_, state_.version()) != state_.version()) {
      const framed_stance told = frame_of(state_.current(now));
      for (const std::shared_ptr<socket>& line : lines_) tasks_.spawn(send_stance(line, told));
    }
    for (const int peer : state_.take_wanted()) tasks_.spawn(stay_in_touch(shared_from_this(), peer));
    changed_.notify();
  }

  // Throws when the connection ends.
  static asio::awaitable<void> converse(std::shared_ptr<council> self, socket connection) {
    if (!self || self->is_adjourned_) co_return;
    const auto line = std::make_shared<socket>(std::move(connection));
    std::erase_if(self->lines_, [](const auto& each) { return each->state() != socket_state::ready; });
    self->lines_.push_back(line);
    self->tasks_.spawn(send_stance(line, frame_of(self->state_.current(clock::now()))));
    for (;;) {
      auto theirs = co_await receive_message<stance>(*line, join_reply::longest);
      self->state_.hear(std::move(theirs), clock::now());
      self->react();
    }
  }

  static asio::awaitable<void> stay_in_touch(std::shared_ptr<council> self, int peer) {
    constexpr clock::duration longest_pause = std::chrono::milliseconds(100);
    for (clock::duration pause = std::chrono::microseconds(100); !self->is_adjourned_ && !self->state_.is_dead(peer);
         pause = std::min(2 * pause, longest_pause)) {
      try {
        socket connection = co_await self->dial(peer);
        co_await converse(self, std::move(connection));
      } catch (const error& trouble) {
        self->board_->log().debug("recovery: rank {}: {}", peer, trouble.what());
        if (trouble.code() == errc::connection_refused) self->state_.bury(peer);
      }
      self->react();
      co_await sleep_until(clock::now() + pause);
    }
  }

  // A Unix socket also refuses when its backlog is full, so only TCP's refusal counts. On this host one address is as
  // good as all, some of which may take seconds to fail.
  asio::awaitable<socket> dial(int peer) {
    member callee = job_->members[peer];
    if (callee.host_key == board_->self().host_key) {
      try {
        co_return co_await board_->dial(callee, group(), socket_type::proxy);
      } catch (const error& trouble) {
        if (trouble.code() == errc::connection_refused && !callee.addresses.empty()) callee.addresses.resize(1);
      }
    }
    co_return co_await board_->dial(callee, group(), socket_type::bootstrap);
  }

  failure lack_of_quorum() const {
    failure why = make_failure(errc::no_quorum, "rank {} ({}) has no quorum of the {} ranks: ", rank_,
                               job_->members[rank_].host, job_->size());
    const std::vector<int> missing = state_.missing();
    for (const int rank : missing) why.culprits.push_back({rank, job_->members[rank].host});
    if (missing.empty()) {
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
  task_group tasks_;
  std::vector<std::shared_ptr<socket>> lines_;
  /// The version that all of `lines_` have been sent.
  std::uint64_t told_ = 0;
  bool is_adjourned_ = false;
};

}  // namespace

asio::awaitable<succession> hold_council(std::shared_ptr<switchboard> board, std::shared_ptr<const roster> job,
                                         agreement::setup given) {
  const auto meeting = std::make_shared<council>(std::move(board), std::move(job), std::move(given));
  try {
    co_await meeting->sit();
  } catch (...) {
    meeting->adjourn();
    throw;
  }
  meeting->adjourn();
  co_return meeting->result();
}

}  // namespace rondo::detail
