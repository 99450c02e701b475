#include "net/bootstrap/rendezvous.hpp"

#include "net/address/offer.hpp"
#include "net/bootstrap/probe.hpp"
#include "net/bootstrap/root.hpp"
#include "net/bootstrap/root_address.hpp"
#include "net/launch/locate_root.hpp"
#include "net/launch/meeting.hpp"
#include "runtime/errors/raise.hpp"
#include "runtime/settings/units.hpp"
#include "runtime/settings/validate.hpp"

#include <unistd.h>

#include <limits>

namespace rondo::detail {
namespace {

using namespace std::chrono_literals;

application application_of(const switchboard& board, time_point deadline) {
  const auto patience = std::chrono::ceil<std::chrono::milliseconds>(std::max(deadline - clock::now(), 0ns));
  const options& settings = board.settings();
  return {settings.rank,
          settings.size,
          shared_settings_of(settings),
          static_cast<std::uint64_t>(patience.count()),
          ::getpid(),
          board.self(),
          settings.network,
          board.why_loopback_only()};
}

// One try. Connections that are refused are retried until `give_up`, so that one silent address holds up no other.
asio::awaitable<join_reply> apply(std::shared_ptr<switchboard> board, root_address root, time_point give_up,
                                  time_point deadline) {
  socket_options patient = board->options_for(socket_type::bootstrap);
  patient.refused_retries = patient.timed_out_retries = std::numeric_limits<int>::max();
  patient.timeout =
      std::chrono::ceil<std::chrono::milliseconds>(std::max(give_up - clock::now(), clock::duration(1ms)));
  std::vector<route> ways = co_await board->routes().routes_to(root.names);
  answered_call call = co_await dial_any(std::move(ways), std::move(patient), 0, give_up + 100ms);
  if (call.callee == board->self().id)
    raise(errc::connection_refused, "this rank is listening at the root's address itself");

  board->routes().note_root(call.callee, call.way);
  board->offer_towards(call.way.target);
  const application form = application_of(*board, deadline);
  co_await send_message(call.connection, switchboard::join_group);
  co_await send_message(call.connection, form);
  for (;;) {
    auto reply = co_await receive_message<join_reply>(call.connection, join_reply::longest);
    if (!reply.probe) co_return reply;
    const probe_result found = co_await run_probe(board, *reply.probe);
    co_await send_message(call.connection, found);
  }
}

// The root may not have started, its name may not resolve yet, and it may be the last job's root that answers.
asio::awaitable<roster> join_at_root(std::shared_ptr<switchboard> board, root_address root, time_point deadline) {
  const options& settings = board->settings();
  std::optional<join_reply> reply;
  time_point warn_at = clock::now() + wait_worth_a_warning;
  for (clock::duration pause = 1ms, try_for = 1s; !reply; pause = std::min<clock::duration>(2 * pause, 250ms)) {
    try {
      reply = co_await apply(board, root, std::min(deadline, clock::now() + try_for), deadline);
    } catch (const error& trouble) {
      if (trouble.code() == errc::cancelled) throw;
      if (!is_transient(trouble.code())) {
        throw error({trouble.code(), fmt::format("cannot join at {}: {}", root.names.front(), trouble.what())});
      }
      if (clock::now() + pause >= deadline) {
        throw error({errc::timed_out,
                     fmt::format("the join's deadline passed: after {}, rank 0 is still missing at {}: {}",
                                 format_duration(settings.join_timeout), root.names.front(), trouble.what()),
                     {{0, root.names.front()}}});
      }
      if (clock::now() >= warn_at) {
        board->log().warn("rank 0 does not answer at {} yet, and the join waits for up to {}: {}", root.names.front(),
                          format_duration(settings.join_timeout), trouble.what());
        warn_at = never;
      }
      if (trouble.code() == errc::timed_out) try_for = std::min<clock::duration>(2 * try_for, 16s);
    }
    if (!reply) co_await sleep_until(clock::now() + pause);
  }
  if (reply->refusal) throw error(*reply->refusal);
  if (reply->job.size() != settings.size || reply->job.members[settings.rank].id != board->self().id) {
    raise(errc::protocol_error, "the root's roster does not have this rank in its place");
  }
  if (!is_within_limits(reply->job.network))
    raise(errc::protocol_error, "the root's model of the network is malformed");
  co_return std::move(reply->job);
}

// If another process is rank 0 at the root's address, applying to it makes both say so.
asio::awaitable<std::optional<failure>> look_for_rival(std::shared_ptr<switchboard> board, root_address root) {
  try {
    const time_point soon = clock::now() + 500ms;
    const join_reply reply = co_await apply(std::move(board), std::move(root), soon, soon);
    co_return reply.refusal;
  } catch (const error&) {
    co_return std::nullopt;
  }
}

asio::awaitable<void> watch_for_rival(std::shared_ptr<switchboard> board, root_address root) {
  co_await sleep_until(clock::now() + 1s);
  const std::optional<failure> conflict = co_await look_for_rival(board, std::move(root));
  if (conflict) board->on_trouble(*conflict);
}

// A communicator that has just closed lets go of its port a few handlers later.
asio::awaitable<void> listen_when_free(std::shared_ptr<switchboard> board, address only, port_range ports,
                                       std::uint16_t roots_port = 0) {
  for (clock::duration pause = 100us;; pause *= 2) {
    try {
      co_return board->listen(only, ports, roots_port);
    } catch (const error& trouble) {
      if (trouble.code() != errc::address_in_use || pause > 250ms) throw;
    }
    co_await sleep_until(clock::now() + pause);
  }
}

asio::awaitable<void> listen_as_root(std::shared_ptr<switchboard> board, root_address root) {
  std::optional<failure> trouble;
  try {
    const port_range only_the_roots{root.port, root.port};
    co_return co_await listen_when_free(board, root.loopback, only_the_roots);
  } catch (const error& caught) {
    if (caught.code() != errc::address_in_use) throw;
    trouble = {caught.code(),
               fmt::format("rank 0 cannot listen at RONDO_ROOT={}: {}", root.names.front(), caught.what())};
  }
  const std::optional<failure> conflict = co_await look_for_rival(board, root);
  throw error(conflict ? *conflict : *trouble);
}

}  // namespace

listening_scope::listening_scope(std::shared_ptr<switchboard> board) : board_(std::move(board)) {
  board_->connect(group_, nullptr);
}

listening_scope::~listening_scope() {
  if (board_ && runs_in_this_thread(board_->strand())) board_->disconnect(group_);
}

asio::awaitable<rendezvous_result> rendezvous(asio::any_io_executor executor, options settings, time_point deadline) {
  const asio::any_io_executor strand = co_await asio::this_coro::executor;
  const bool is_alone = settings.size == 1 && settings.root.empty();
  job_location location;
  root_address root;
  if (is_alone) {
    root.loopback = address::loopback(settings.socket_family);
  } else {
    location = co_await locate_root(settings, deadline, logger(settings));
    root = parse_root(location.root, settings.socket_family);
    settings.secret = location.secret;
  }

  const auto board = std::make_shared<switchboard>(executor, strand, settings);
  board->serve(switchboard::probe_group, answer_probe);
  if (settings.rank != 0) {
    const address only = root.loopback.empty() ? address() : address::loopback(root.loopback.family());
    co_await listen_when_free(board, only, settings.port, root.port);
    rendezvous_result met{listening_scope(board), {}};
    met.job = co_await join_at_root(board, root, deadline);
    co_return met;
  }
  co_await listen_as_root(board, root);
  rendezvous_result met{listening_scope(board), {}};
  scoped_task_group lookout(strand);
  lookout.spawn(watch_for_rival(board, root));
  met.job = co_await admit_ranks(board, application_of(*board, deadline), deadline);
  if (!board->why_loopback_only().empty())
    board->log().warn("{}; on one host, none is needed", board->why_loopback_only());
  co_return met;
}

// Each try has a new identity. The job may have admitted the last one unbeknown to it, and then finds that one dead.
asio::awaitable<admitted_rank> seek_admission(asio::any_io_executor executor, options settings,
                                              std::shared_ptr<std::string> progress) {
  const asio::any_io_executor strand = co_await asio::this_coro::executor;
  const root_address members = parse_root(settings.root, settings.socket_family);
  time_point warn_at = clock::now() + wait_worth_a_warning;
  for (clock::duration pause = 1ms;; pause = std::min<clock::duration>(2 * pause, 250ms)) {
    auto board = std::make_shared<switchboard>(executor, strand, settings);
    const address only = members.loopback.empty() ? address() : address::loopback(members.loopback.family());
    co_await listen_when_free(board, only, settings.port);
    try {
      // This may be the port of the rank that it replaces, whose death shows only if someone else answers there.
      const listening_scope line(board);
      std::vector<route> ways = co_await board->routes().routes_to(members.names);
      answered_call call = co_await dial_any(std::move(ways), board->options_for(socket_type::bootstrap), 0,
                                             std::min(warn_at, later_by(clock::now(), settings.unreachable_timeout)));
      warn_at = never;
      board->routes().note_root(call.callee, call.way);
      board->offer_towards(call.way.target);
      *progress =
          fmt::format("the member at {} has the application, but the job has not called async_admit or async_grow",
                      call.connection.remote_address().to_string());
      const application form = application_of(*board, clock::now());
      co_await send_message(call.connection, switchboard::admission_group);
      co_await send_message(call.connection, form);
      auto news = co_await receive_message<welcome>(call.connection, join_reply::longest);
      co_return admitted_rank{std::move(board), std::move(news)};
    } catch (const error& trouble) {
      if (trouble.code() == errc::cancelled || !is_transient(trouble.code())) throw;
      *progress = trouble.what();
    }
    if (clock::now() >= warn_at) {
      board->log().warn("no member answers at {} yet, and the join waits for up to {}: {}", settings.root,
                        format_duration(settings.join_timeout), *progress);
      warn_at = never;
    }
    board.reset();
    co_await sleep_until(clock::now() + pause);
  }
}

}  // namespace rondo::detail
