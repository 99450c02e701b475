#include "net/mesh/mesh.hpp"

#include "net/socket/take_descriptor.hpp"
#include "runtime/errors/raise.hpp"
#include "runtime/settings/validate.hpp"

#include <boost/asio/dispatch.hpp>
#include <boost/asio/post.hpp>

#include <algorithm>

namespace rondo::detail {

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
    if (self->client_ && self->stages_.try_emplace(id, stage::dialling).second) self->tasks_.spawn(dial(self, id));
  });
}

void mesh::stop() {
  on_strand([](const std::shared_ptr<mesh>& self) {
    if (self->client_) std::exchange(self->client_, nullptr)->stopped();
    self->tasks_.cancel();
    self->board_->disconnect(self->job_->group);
  });
}

asio::awaitable<void> mesh::dial(std::shared_ptr<mesh> self, link_id id) {
  try {
    co_await self->dial_best(id);
  } catch (...) {
    if (self->stages_[id] != stage::open) self->report(id, current_failure());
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
        co_return co_await dial_by(id, *way, reason);
      } catch (const error& trouble) {
        if (trouble.code() == errc::cancelled || stages_[id] == stage::open) throw;
        obstacle = trouble.failure();
        way->note_failure(id.peer, peer, *obstacle, stages_[id] == stage::asked);
        stages_[id] = stage::dialling;
      }
    }
    if (obstacle->code) passed_over.code = obstacle->code;
    passed_over.message +=
        fmt::format("{}not {}: {}", passed_over.message.empty() ? "" : "; ", to_string(way->kind()), obstacle->message);
  }
  throw error(std::move(passed_over));
}

// Both ends may dial at once. Then the higher rank's call stands, and the other is turned down.
asio::awaitable<void> mesh::dial_by(link_id id, link_factory& way, std::string reason) {
  const link_factory::attempt prepared = way.dial();
  socket connection = co_await board_->dial(job_->members[id.peer], job_->group, prepared.over);
  if (stages_[id] == stage::open) co_return;
  stages_[id] = stage::asked;
  const link_request request{rank_, id.lane, way.kind(), reason};
  co_await send_message(connection, request);
  if (!co_await receive_message<bool>(connection)) {
    if (stages_[id] == stage::asked) stages_[id] = stage::dialling;
    co_return;
  }
  const route first{connection.remote_address(), connection.local_address().with_port(0)};
  std::unique_ptr<link> opened = co_await prepared.set_up(std::move(connection));
  stages_[id] = stage::open;
  if (prepared.over == socket_type::net_socket) allow_streams(id, *opened, first);
  hand_over(id, std::move(opened), std::move(reason));
}

void mesh::allow_streams(link_id id, link& opened, const route& first) {
  const member& peer = job_->members[id.peer];
  if (peer.host_key == board_->self().host_key) return;
  const std::vector<route> cards = board_->routes().cards_to(peer, first);
  // The link asks from its user's thread, and keeps nothing alive.
  opened.allow_streams(static_cast<int>(cards.size()), [weak = weak_from_this(), id, cards](int number) {
    const std::shared_ptr<mesh> self = weak.lock();
    if (!self) return;
    std::vector<route> ways{cards[number % cards.size()]};
    if (ways[0] != cards[0]) ways.push_back(cards[0]);
    asio::post(self->board_->strand(), [self, id, number, ways = std::move(ways)] {
      if (self->client_) self->tasks_.spawn(dial_stream(self, id, number, ways));
    });
  });
}

// The link goes on without a stream that cannot be had.
asio::awaitable<void> mesh::dial_stream(std::shared_ptr<mesh> self, link_id id, int number, std::vector<route> ways) {
  switchboard& board = *self->board_;
  const link_request request{self->rank_, id.lane, transport::tcp, {}, static_cast<std::uint8_t>(number)};
  for (const route& way : ways) {
    try {
      const time_point deadline =
          &way == &ways.back() ? never : later_by(clock::now(), board.settings().unreachable_timeout);
      socket connection = co_await board.dial_over(way, self->job_->members[id.peer].id, self->job_->group, deadline);
      co_await send_message(connection, request);
      board.log().debug("stream {} to rank {} goes from {} to {}", number, id.peer,
                        connection.local_address().to_string(), way.target.to_string());
      co_return self->hand_over_stream(id, number, std::move(connection));
    } catch (const error& trouble) {
      if (trouble.code() == errc::cancelled) throw;
      board.log().info("stream {} to rank {} could not be opened: {}", number, id.peer, trouble.what());
    }
  }
}

// Null for a request that no rank of this job would make.
link_factory* mesh::factory_for(const link_request& request) const {
  if (request.rank < 0 || request.rank >= job_->size() || request.rank == rank_ || request.lane > lane::control ||
      request.stream >= max_streams) {
    return nullptr;
  }
  const auto& ways = ways_.for_lane(request.lane);
  const auto found = std::ranges::find(ways, request.kind, &link_factory::kind);
  return found == ways.end() ? nullptr : found->get();
}

asio::awaitable<void> mesh::answer(std::shared_ptr<mesh> self, socket caller) {
  if (!self) co_return;
  const auto request = co_await receive_message<link_request>(caller);
  link_factory* const way = self->factory_for(request);
  if (way == nullptr || !self->client_) co_return;
  const link_id id{request.rank, request.lane};
  if (request.stream != 0) co_return self->hand_over_stream(id, request.stream, std::move(caller));
  const member& peer = self->job_->members[id.peer];
  self->board_->routes().note_caller(peer, caller.remote_address());
  stage& state = self->stages_.try_emplace(id, stage::dialling).first->second;
  const bool accepted = state == stage::dialling || (state == stage::asked && id.peer > self->rank_);
  if (!accepted) co_return co_await send_message(caller, accepted);

  state = stage::open;
  try {
    co_await send_message(caller, accepted);
    std::unique_ptr<link> opened = co_await way->answer(std::move(caller));
    self->hand_over(id, std::move(opened), request.reason);
  } catch (...) {
    const failure cause = current_failure();
    if (!self->client_) co_return;
    if (cause.code != errc::connection_ended && !way->note_failure(id.peer, peer, cause, false))
      co_return self->report(id, cause);
    // The caller gave up on this transport, or is gone. A call of our own may have stood back for its call.
    state = stage::dialling;
    self->tasks_.spawn(dial(self, id));
  }
}

// The client may stop the mesh, so these three hold a reference of their own.
void mesh::hand_over(link_id id, std::unique_ptr<link> opened, std::string reason) const {
  const member& peer = job_->members[id.peer];
  if (peer.host_key != board_->self().host_key) opened->set_path(ways_.path_between(job_->members[rank_], peer));
  if (const std::string path = opened->describe(); !path.empty()) reason += "; on " + path;
  if (carries_data(id.lane))
    board_->log().info("rank {} is reached by {} ({})", id.peer, to_string(opened->kind()), reason);
  if (const std::shared_ptr<client> owner = client_) owner->link_opened(id, std::move(opened), std::move(reason));
}

void mesh::hand_over_stream(link_id id, int number, socket connection) const {
  if (const std::shared_ptr<client> owner = client_)
    owner->stream_opened(id, number, take_descriptor(std::move(connection)));
}

void mesh::report(link_id id, const failure& cause) const {
  if (const std::shared_ptr<client> owner = client_) owner->link_failed(id, cause);
}

}  // namespace rondo::detail
