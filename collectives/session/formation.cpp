#include "collectives/session/formation.hpp"

#include "runtime/errors/raise.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace rondo::detail {

formation::begun formation::begin(const std::shared_ptr<rank_resources>& resources, std::shared_ptr<const roster> job,
                                  int rank) {
  resources->learn_from(*job, rank);
  const auto core = io_core::make<session>(resources, job, rank);
  const auto links =
      std::make_shared<mesh>(resources->board, std::move(job), rank, transports(*resources, core->limits()));
  const auto progress = std::make_shared<formation>(core, links, resources->board->strand());
  begun result{core->open(links, progress), progress};
  // The higher rank of each pair dials.
  progress->dial([](int own, int peer) { return peer < own; });
  return result;
}

formation::formation(const std::shared_ptr<session>& core, const std::shared_ptr<mesh>& links,
                     const asio::any_io_executor& strand)
    : session_(core), mesh_(links), rank_(core->rank()), changed_(strand) {
  for (const int peer : control_neighbours(rank_, core->job()->size())) missing_.insert(peer);
}

void formation::dial(bool (*chooses)(int own, int peer)) const {
  const std::shared_ptr<mesh> links = mesh_.lock();
  for (const int peer : missing_) {
    if (links && chooses(rank_, peer)) links->open({peer, lane::control});
  }
}

void formation::link_opened(link_id id, std::unique_ptr<link> opened, std::string reason,
                            std::optional<std::uint32_t> generation) {
  const bool is_original = id.lane == lane::control && missing_.erase(id.peer) != 0;
  if (const auto core = session_.lock())
    core->install(id, std::move(opened), std::move(reason), !is_original, generation);
  if (is_original) changed_.notify();
}

void formation::link_failed(link_id id, const failure& cause) {
  if (const auto core = session_.lock()) core->could_not_open(id, cause, missing_.contains(id.peer));
}

void formation::redial_failed(const redial& wish, const failure& cause) {
  if (const auto core = session_.lock()) core->redial_failed(wish.id, wish.generation, cause);
}

void formation::stream_opened(link_id id, std::uint32_t generation, int number, byte_stream connection) {
  if (const auto core = session_.lock()) core->add_stream(id, generation, number, std::move(connection));
}

void formation::better_route_found(link_id id) {
  if (const auto core = session_.lock()) core->renew(id);
}

void formation::peer_failed(const failure& diagnosis) {
  if (const auto core = session_.lock()) core->abort(diagnosis);
}

asio::awaitable<void> formation::complete(time_point deadline) {
  const std::shared_ptr<session> core = session_.lock();
  time_point dial_back_at = std::min(deadline, clock::now() + std::chrono::milliseconds(500));
  try {
    while (!has_formed()) {
      if (const std::optional<failure> why = core->fault()) throw error(*why);
      const time_point now = clock::now();
      if (now >= deadline) {
        core->abort(overdue(*core));
      } else if (now >= dial_back_at) {
        // That shows at once whether a rank that has not dialled is dead.
        dial([](int, int) { return true; });
        dial_back_at = never;
      } else {
        co_await changed_.wait(std::min(dial_back_at, deadline));
      }
    }
  } catch (...) {
    core->abort("gave up joining");
    throw;
  }
}

// The exchange may have failed on other ranks, which then never answer.
asio::awaitable<void> formation::fail_with(std::shared_ptr<session> parent, std::shared_ptr<const formation> progress) {
  try {
    co_return co_await launch<void>(parent, as_future,
                                    [](session& core, completion<> done) { core.wait_failure(std::move(done)); });
  } catch (const error&) {
    if (!parent->fault()) throw;
  }
  // The parent also fails when a rank that already has its new communicator drops the old one, so wait a little.
  co_await sleep_until(clock::now() + std::chrono::seconds(1));
  if (const auto child = progress->session_.lock(); child && !progress->has_formed())
    child->abort("gave up forming, since its parent failed: " + parent->fault()->message);
}

failure formation::overdue(const session& core) const {
  const std::vector<member>& members = core.job()->members;
  const int peer = *missing_.begin();
  failure why = make_failure(
      errc::timed_out, "the deadline passed: rank {} ({}) has no connection with rank {} ({}), which offered {}", rank_,
      members[rank_].host, peer, members[peer].host, fmt::join(members[peer].addresses, ", "));
  for (const int each : missing_) why.culprits.push_back({each, members[each].host});
  return why;
}

asio::awaitable<communicator> form_successor(std::shared_ptr<rank_resources> resources, welcome news,
                                             time_point deadline, std::shared_ptr<session> parent) {
  news.check();
  switchboard& board = *resources->board;
  const auto job = std::make_shared<const roster>(std::move(news.job));
  const auto own = std::ranges::find(job->members, board.self().id, &member::id);
  if (own == job->members.end()) raise(errc::protocol_error, "the new roster does not have this rank");
  const int rank = static_cast<int>(own - job->members.begin());
  board.log().info("going on as rank {} of {}", rank, job->size());
  board.renumber(rank);
  formation::begun next = formation::begin(resources, job, rank);
  session::of(next.handle).origin() = recovery{std::move(news.new_ranks), news.first_incomplete};
  scoped_task_group watcher(board.strand());
  if (parent) watcher.spawn(formation::fail_with(parent, next.progress));
  try {
    co_await next.progress->complete(deadline);
  } catch (const error&) {
    if (next.handle.is_open()) throw;
  }
  const asio::cancellation_state state = co_await asio::this_coro::cancellation_state;
  if (state.cancelled() != asio::cancellation_type::none) raise(errc::cancelled, "it was cancelled");
  co_return std::move(next.handle);
}

}  // namespace rondo::detail
