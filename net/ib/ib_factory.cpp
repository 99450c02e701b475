#include "net/ib/ib_factory.hpp"

#include "net/bootstrap/frames.hpp"
#include "net/socket/take_stream.hpp"
#include "runtime/verbs/completion_service.hpp"

namespace rondo::detail {
namespace {

std::optional<failure> failure_of_step(const std::function<void()>& step) {
  try {
    step();
    return std::nullopt;
  } catch (const error& caught) {
    return caught.failure();
  }
}

// Tells the peer whether this end's step has worked, and throws if not.
asio::awaitable<void> tell_outcome(socket& connection, const std::optional<failure>& trouble) {
  co_await send_message(connection, trouble);
  if (trouble) throw error(*trouble);
}

asio::awaitable<void> hear_outcome(socket& connection) {
  const auto trouble = co_await receive_message<std::optional<failure>>(connection);
  if (!trouble) co_return;
  const errc code = trouble->code == errc::limit_reached ? errc::limit_reached : errc::rdma_failed;
  raise(code, "at the other end, {}", trouble->message);
}

asio::awaitable<void> try_path(ib_endpoint& end) {
  end.post_probe();
  for (;;) {
    const std::span<const ibv_wc> batch = co_await verbs::completion_service::async_poll(end.queues().completions());
    // Until the peer hears of success it sends nothing, so any other completion is that of a flushed receive.
    for (const ibv_wc& completion : batch) {
      if ((completion.wr_id & ib_endpoint::receive_mark) != 0) continue;
      if (completion.status == IBV_WC_SUCCESS) co_return;
      throw error(end.queues().diagnose(completion, "a trial write"));
    }
  }
}

}  // namespace

ib_factory::ib_factory(asio::any_io_executor executor, options settings, logger log,
                       std::shared_ptr<const memory_registry> registered, int local_rank, ib_shape shape)
    : executor_(std::move(executor)),
      settings_(std::move(settings)),
      log_(std::move(log)),
      registered_(std::move(registered)),
      local_rank_(local_rank),
      shape_(shape) {}

std::optional<failure> ib_factory::obstacle(const member& peer) const {
  if (settings_.encrypt) return failure{{}, "RONDO_ENCRYPT is set, and RDMA cannot be encrypted"};
  const auto known = obstacles_.find(peer.id);
  return known == obstacles_.end() ? std::nullopt : std::optional(known->second);
}

// That a host has no usable port is ordinary, and shows in the reason for the link that it gets instead.
bool ib_factory::note_failure(int rank, const member& peer, const failure& cause, bool was_asked) {
  const bool is_new = obstacles_.try_emplace(peer.id, cause).second;
  if (is_new && cause.code != errc::connection_ended && (was_asked || cause.code == errc::limit_reached))
    log_.warn("rank {} cannot be reached by RDMA: {}", rank, cause.message);
  return true;
}

link_factory::attempt ib_factory::dial() {
  return {socket_type::net_ib,
          [this, port = find_port()](socket connection) { return call(port, std::move(connection)); }};
}

ib_port ib_factory::find_port(std::optional<bool> peer_is_roce) const {
  const auto open = [&](const std::string& name) { return verbs::completion_service::of(executor_).open(name); };
  return choose_port(survey_ports(settings_, open), local_rank_, peer_is_roce);
}

std::unique_ptr<ib_endpoint> ib_factory::make_endpoint(const ib_port& port) const {
  return std::make_unique<ib_endpoint>(port, shape_, [&](verbs::queue_sizes sizes) {
    return verbs::completion_service::of(executor_).make_queue_pair(executor_, port.adapter, port.number, sizes, log_);
  });
}

link_factory::opening ib_factory::call(ib_port port, socket connection) const {
  std::unique_ptr<ib_endpoint> end;
  std::optional<failure> trouble = failure_of_step([&] { end = make_endpoint(port); });
  co_await tell_outcome(connection, trouble);
  co_await send_message(connection, end->card());
  co_await hear_outcome(connection);
  const auto peer = co_await receive_message<ib_card>(connection);
  try {
    end->connect(peer, settings_);
    co_await try_path(*end);
  } catch (const error& caught) {
    trouble = caught.failure();
  }
  co_await tell_outcome(connection, trouble);
  co_return std::make_unique<ib_link>(std::move(end), take_stream(std::move(connection)).take_descriptor(), registered_,
                                      log_);
}

link_factory::opening ib_factory::answer(socket caller) {
  co_await hear_outcome(caller);
  const auto peer = co_await receive_message<ib_card>(caller);
  std::unique_ptr<ib_endpoint> end;
  const std::optional<failure> trouble = failure_of_step([&] {
    end = make_endpoint(find_port(peer.is_roce));
    end->connect(peer, settings_);
  });
  co_await tell_outcome(caller, trouble);
  co_await send_message(caller, end->card());
  co_await hear_outcome(caller);
  co_return std::make_unique<ib_link>(std::move(end), take_stream(std::move(caller)).take_descriptor(), registered_,
                                      log_);
}

}  // namespace rondo::detail
