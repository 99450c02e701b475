#include "net/mesh/mesh.hpp"

#include "net/bootstrap/reach.hpp"
#include "net/socket/take_stream.hpp"
#include "runtime/errors/raise.hpp"
#include "runtime/settings/validate.hpp"

#include <boost/asio/dispatch.hpp>
#include <boost/asio/post.hpp>

#include <algorithm>

namespace rondo::detail {
namespace {

asio::awaitable<void> say_ended(socket caller, std::shared_ptr<const failure> fault) {
  const auto request = co_await receive_message<link_request>(caller);
  link_reply reply{.has_ended = true};
  if (fault) reply.diagnosis = *fault;
  if (request.stream == 0) co_await send_message(caller, reply);
}

}  // namespace

mesh::mesh(std::shared_ptr<switchboard> board, std::shared_ptr<const roster> job, int rank, transports ways)
    : board_(std::move(board)), job_(std::move(job)), rank_(rank), ways_(std::move(ways)), tasks_(board_->strand()) {}

template <class Work>
void mesh::on_strand(Work work) {
  asio::dispatch(board_->strand(), [self = shared_from_this(), work = std::move(work)] { work(self); });
}

void mesh::start(std::shared_ptr<client> owner) {
  on_strand([owner = std::move(owner)](const std::shared_ptr<mesh>& self) {
    self->client_ = owner;
    self->board_->connect(self->job_->group, [weak = std::weak_ptr(self)](socket caller) {
      return answer(weak.lock(), std::move(caller));
    });
  });
}

// Always later, since a dial that fails at once would call the client back in the middle of its own call.
void mesh::open(link_id id) {
  asio::post(board_->strand(), [self = shared_from_this(), id] {
    if (self->client_ && self->links_.try_emplace(id, self->board_->strand()).second)
      self->tasks_.spawn(dial(self, id));
  });
}

void mesh::reopen(const redial& wish) {
  asio::post(board_->strand(), [self = shared_from_this(), wish] {
    link_state& state = self->state_of(wish.id);
    if (!self->client_ || wish.generation <= state.generation) return;
    state.dialled = wish.generation;
    state.redials.spawn(dial_again(self, wish));
  });
}

void mesh::stop(std::shared_ptr<const failure> fault) {
  on_strand([fault = std::move(fault)](const std::shared_ptr<mesh>& self) {
    if (self->client_) std::exchange(self->client_, nullptr)->stopped();
    self->tasks_.cancel();
    for (auto& [id, state] : self->links_) {
      state.redials.cancel();
      if (state.streams) std::exchange(state.streams, nullptr)->stop();
    }
    self->board_->disconnect(self->job_->group, [fault](socket caller) { return say_ended(std::move(caller), fault); });
  });
}

asio::awaitable<void> mesh::dial(std::shared_ptr<mesh> self, link_id id) {
  try {
    co_await self->dial_best(id);
  } catch (...) {
    if (self->state_of(id).stage != stage::open) self->report(id, current_failure());
  }
}

asio::awaitable<void> mesh::dial_again(std::shared_ptr<mesh> self, redial wish) {
  try {
    co_await self->dial_best_again(wish);
  } catch (...) {
    if (const std::shared_ptr<client> owner = self->client_) owner->redial_failed(wish, current_failure());
  }
}

asio::awaitable<void> mesh::dial_best(link_id id) {
  const member& peer = job_->members[id.peer];
  failure passed_over{errc::unreachable};
  for (const std::unique_ptr<link_factory>& way : ways_.for_lane(id.lane)) {
    std::optional<failure> obstacle = way->obstacle(peer);
    if (!obstacle) {
      try {
        const std::string reason = passed_over.message.empty() ? "it is the first choice" : passed_over.message;
        const link_request request{rank_, id.lane, way->kind(), reason};
        co_return co_await dial_by(id, *way, request, limits_.give_up);
      } catch (const error& trouble) {
        stage& reached = state_of(id).stage;
        if (trouble.code() == errc::cancelled || reached == stage::open) throw;
        obstacle = trouble.failure();
        const bool was_asked = std::exchange(reached, stage::dialling) == stage::asked;
        const bool does_peer_know = way->note_failure(id.peer, peer, *obstacle, was_asked);
        // The peer takes the link for open, and would see only that it ends.
        if (was_asked && !does_peer_know && trouble.code() == errc::limit_reached) throw;
      }
    }
    if (obstacle->code) passed_over.code = obstacle->code;
    passed_over.message +=
        fmt::format("{}not {}: {}", passed_over.message.empty() ? "" : "; ", to_string(way->kind()), obstacle->message);
  }
  throw error(std::move(passed_over));
}

// A link that has been on RDMA tries that first, and goes on trying if it may not use TCP.
asio::awaitable<void> mesh::dial_best_again(redial wish) {
  link_request by_tcp{rank_, wish.id.lane, transport::tcp, {}, 0, wish.generation};
  const link_request by_rdma{rank_, wish.id.lane, transport::ib, "it was mended", 0, wish.generation};
  link_factory* const tcp = factory_for(by_tcp);
  const time_point give_up = clock::now() + wish.patience;
  const auto patience = [&] { return std::max(give_up - clock::now(), std::min(limits_.dial, wish.patience)); };
  while (state_of(wish.id).has_used_rdma) {
    try {
      co_return co_await dial_by(wish.id, *factory_for(by_rdma), by_rdma, patience());
    } catch (const error& trouble) {
      const error_code code = trouble.code();
      const bool is_late = clock::now() >= give_up;
      const bool is_peer_lost =
          code == errc::connection_refused || code == errc::rank_left || (code == errc::unreachable && is_late);
      const bool is_hopeless = tcp == nullptr && (is_late || code == errc::limit_reached);
      if (is_peer_lost || is_hopeless || wish.is_renewal || code == errc::cancelled) throw;
      by_tcp.reason = fmt::format("it was mended; not ib: {}", trouble.what());
    }
    if (tcp != nullptr) break;
    co_await sleep_until(clock::now() + limits_.check_every);
  }
  co_await dial_by(wish.id, *tcp, by_tcp, patience());
}

asio::awaitable<socket> mesh::call(int peer, socket_type over, clock::duration patience) {
  const member& callee = job_->members[peer];
  if (!is_remote(peer)) co_return co_await board_->dial(callee, job_->group, over);
  answered_call answered = co_await reach(board_, callee, job_->group, over, limits_, patience);
  co_return std::move(answered.connection);
}

// Both ends may dial a link's first connection at once. Then the higher rank's call stands, and the other is turned
// down. If a connection breaks before the reply, the peer may have opened the link, and then dials again itself.
asio::awaitable<void> mesh::dial_by(link_id id, link_factory& way, link_request request, clock::duration patience) {
  const bool is_first = request.generation == 0;
  const link_factory::attempt prepared = is_first ? way.dial() : way.dial_again();
  stage& reached = state_of(id).stage;
  time_point give_up = never;
  for (clock::duration pause = std::chrono::milliseconds(1);; pause = std::min(2 * pause, limits_.dial / 4)) {
    const time_point began = clock::now();
    socket connection = co_await call(id.peer, prepared.over, std::min(patience, give_up - began));
    // Only connections that fail in quick succession add up.
    if (clock::now() - began > limits_.stuck) give_up = never;
    if (is_first && reached == stage::open) co_return;
    if (is_first) reached = stage::asked;
    std::optional<link_reply> reply;
    try {
      co_await send_message(connection, request);
      reply = co_await receive_message<link_reply>(connection);
      // The peer may close before it takes the new carrier on, and say goodbye on the old one. So that one stays until
      // the peer has spoken on the new.
      if (!is_first && reply->is_accepted) {
        co_await connection.async_wait(socket::wait_type::read);
        if (is_exhausted(connection.native_handle())) {
          // The peer takes each generation only once. Those of this rank are two apart.
          request.generation += 2;
          state_of(id).dialled = std::max(state_of(id).dialled, request.generation);
          raise(errc::connection_ended, "it has hung up");
        }
      }
    } catch (const error& trouble) {
      reply.reset();
      if (trouble.code() == errc::cancelled || !is_resumable(id.peer, request)) throw;
      give_up = std::min(give_up, clock::now() + limits_.give_up - limits_.stuck);
      if (clock::now() >= give_up)
        raise(errc::unreachable, "new connections open, but do not last: {}", trouble.what());
    }
    if (reply && reply->is_accepted) co_return co_await open_over(std::move(connection), id, prepared, request);
    if (reached == stage::asked) reached = stage::dialling;
    if (reply && !reply->has_ended) co_return;
    if (const std::shared_ptr<client> owner = client_; owner && reply && reply->diagnosis)
      owner->peer_failed(*reply->diagnosis);
    if (reply) raise(is_first ? errc::connection_ended : errc::rank_left, "it answers that its communicator has ended");
    co_await sleep_until(clock::now() + pause);
  }
}

asio::awaitable<void> mesh::open_over(socket connection, link_id id, const link_factory::attempt& prepared,
                                      const link_request& request) {
  const member& peer = job_->members[id.peer];
  const route taken{connection.remote_address(), connection.local_address().with_port(0)};
  if (is_remote(id.peer)) keep_alive(connection.native_handle());
  std::unique_ptr<link> opened = co_await prepared.set_up(std::move(connection));
  state_of(id).stage = stage::open;
  const bool has_fallen_back = request.kind == transport::tcp && state_of(id).has_used_rdma;
  if (has_fallen_back && client_) tasks_.spawn(return_to_rdma(shared_from_this(), id, request.generation));
  if (request.kind != transport::tcp || !is_remote(id.peer) || !carries_data(id.lane))
    co_return hand_over(id, std::move(opened), request);

  const std::vector<route> cards = board_->routes().cards_to(peer, taken);
  const std::shared_ptr<stream_dialler> streams = streams_for(id, request.generation, cards);
  streams->serve(*opened);
  hand_over(id, std::move(opened), request, streams);
  const std::optional<route> usual = board_->routes().usual_route_to(peer.id);
  if (client_ && !has_fallen_back && usual && std::ranges::count(cards, usual->target, &route::target) == 0)
    tasks_.spawn(return_to(shared_from_this(), id, *usual));
}

// The link has had to go another way, which may be through a slower network.
asio::awaitable<void> mesh::return_to(std::shared_ptr<mesh> self, link_id id, route usual) {
  const link_state& state = self->state_of(id);
  const std::uint64_t callee = self->job_->members[id.peer].id;
  for (const std::uint32_t generation = state.generation; state.generation == generation;) {
    co_await sleep_until(clock::now() + self->limits_.stuck);
    try {
      co_await self->board_->dial_over(usual, callee, self->job_->group, self->limits_);
    } catch (const error&) {
      continue;
    }
    self->board_->routes().note_success(callee, usual);
    if (self->client_ && state.generation == generation) self->client_->better_route_found(id);
    co_return;
  }
}

asio::awaitable<void> mesh::return_to_rdma(std::shared_ptr<mesh> self, link_id id, std::uint32_t generation) {
  constexpr clock::duration longest_pause = std::chrono::minutes(5);
  for (clock::duration pause = self->limits_.stuck;; pause = std::min(2 * pause, longest_pause)) {
    co_await sleep_until(clock::now() + pause);
    const std::shared_ptr<client> owner = self->client_;
    if (!owner || self->state_of(id).generation != generation) co_return;
    owner->better_route_found(id);
  }
}

std::shared_ptr<stream_dialler> mesh::streams_for(link_id id, std::uint32_t generation, std::vector<route> cards) {
  const auto deliver = [weak = weak_from_this(), id, generation](int number, socket connection) {
    if (const auto self = weak.lock()) self->hand_over_stream(id, generation, number, std::move(connection));
  };
  const link_request request{.rank = rank_, .lane = id.lane, .generation = generation};
  return std::make_shared<stream_dialler>(stream_dialler::setup{board_, id.peer, job_->members[id.peer].id, job_->group,
                                                                std::move(cards), request, limits_, deliver});
}

link_factory* mesh::factory_for(const link_request& request) const {
  const auto& ways = ways_.for_lane(request.lane);
  const auto found = std::ranges::find(ways, request.kind, &link_factory::kind);
  return found == ways.end() ? nullptr : found->get();
}

// Within a host, TCP is resumable only where it has taken over from RDMA.
bool mesh::is_resumable(int peer, const link_request& request) const {
  if (request.kind != transport::tcp) return request.kind == transport::ib;
  return is_remote(peer) || (request.generation != 0 && request.lane != lane::control);
}

// Whether a rank of this job could have made the request.
bool mesh::is_valid(const link_request& request) const {
  return request.rank >= 0 && request.rank < job_->size() && request.rank != rank_ && request.lane <= lane::control &&
         request.stream < max_streams && factory_for(request) != nullptr &&
         (request.generation == 0 || is_resumable(request.rank, request));
}

asio::awaitable<void> mesh::answer(std::shared_ptr<mesh> self, socket caller) {
  if (!self) co_return;
  const auto request = co_await receive_message<link_request>(caller);
  if (!self->is_valid(request) || !self->client_) co_return;
  const link_id id{request.rank, request.lane};
  if (self->is_remote(id.peer)) keep_alive(caller.native_handle());
  if (request.stream != 0) co_return self->hand_over_stream(id, request.generation, request.stream, std::move(caller));
  const member& peer = self->job_->members[id.peer];
  self->board_->routes().note_caller(peer, caller.remote_address());
  stage& reached = self->state_of(id).stage;
  const link_reply reply{request.generation != 0 || reached == stage::dialling ||
                         (reached == stage::asked && id.peer > self->rank_)};
  if (!reply.is_accepted) co_return co_await send_message(caller, reply);

  link_factory& way = *self->factory_for(request);
  if (request.generation == 0) reached = stage::open;
  try {
    co_await send_message(caller, reply);
    link_factory::opening opening =
        request.generation == 0 ? way.answer(std::move(caller)) : way.answer_again(std::move(caller));
    std::unique_ptr<link> opened = co_await std::move(opening);
    reached = stage::open;
    self->hand_over(id, std::move(opened), request);
  } catch (...) {
    const failure cause = current_failure();
    if (!self->client_ || request.generation != 0) co_return;
    const bool has_hung_up = cause.code == errc::connection_ended || cause.code == errc::unreachable;
    if (!has_hung_up && !way.note_failure(id.peer, peer, cause, false)) co_return self->report(id, cause);
    // The caller gave up on this transport, or is gone. A call of our own may have stood back for its call.
    reached = stage::dialling;
    self->tasks_.spawn(dial(self, id));
  }
}

// The client may stop the mesh, so these three hold a reference of their own.
void mesh::hand_over(link_id id, std::unique_ptr<link> opened, const link_request& request,
                     std::shared_ptr<stream_dialler> streams) {
  const std::shared_ptr<client> owner = client_;
  if (!owner) return;
  std::optional<std::uint32_t> generation;
  if (is_resumable(id.peer, request)) generation = request.generation;
  link_state& state = state_of(id);
  // The client drops any other.
  const bool is_new = !std::exchange(state.has_opened, true);
  const bool is_latest = is_new || request.generation > state.generation;
  state.has_used_rdma |= request.kind == transport::ib;
  if (is_latest) {
    state.generation = request.generation;
    if (state.streams) state.streams->stop();
    state.streams = std::move(streams);
    if (state.dialled < state.generation) state.redials.cancel();
  }
  if (is_remote(id.peer)) opened->set_path(ways_.path_between(job_->members[rank_], job_->members[id.peer]));
  std::string reason = is_new && request.generation != 0 ? "its first connection broke as it opened" : request.reason;
  if (const std::string path = opened->describe(); !path.empty()) reason += "; on " + path;
  if (carries_data(id.lane) && is_latest && !reason.empty())
    board_->log().info("rank {} is reached by {} ({})", id.peer, to_string(opened->kind()), reason);
  owner->link_opened(id, std::move(opened), std::move(reason), generation);
}

void mesh::hand_over_stream(link_id id, std::uint32_t generation, int number, socket connection) const {
  if (const std::shared_ptr<client> owner = client_)
    owner->stream_opened(id, generation, number, take_stream(std::move(connection)));
}

void mesh::report(link_id id, const failure& cause) const {
  if (const std::shared_ptr<client> owner = client_) owner->link_failed(id, cause);
}

}  // namespace rondo::detail
