#include "net/bootstrap/switchboard.hpp"

#include "net/address/offer.hpp"
#include "net/socket/system_calls.hpp"
#include "runtime/async/poller.hpp"
#include "runtime/errors/raise.hpp"
#include "runtime/settings/validate.hpp"

#include <poll.h>

#include <algorithm>
#include <numeric>

namespace rondo::detail {
namespace {

// Its request is still unread, so being readable would prove nothing.
bool has_left(const socket& caller) {
  pollfd state{.fd = caller.native_handle(), .events = POLLRDHUP};
  return ::poll(&state, 1, 0) > 0;
}

}  // namespace

switchboard::switchboard(asio::any_io_executor executor, asio::any_io_executor strand, options settings)
    : executor_(std::move(executor)),
      strand_(std::move(strand)),
      settings_(std::move(settings)),
      log_(settings_),
      self_(member::of_this_process(settings_.site)),
      tasks_(strand_) {
  if (settings_.encrypt && settings_.secret.empty())
    raise(errc::invalid_setting, "RONDO_ENCRYPT needs a secret for its key: set RONDO_SECRET on all ranks");
  self_.context = context_identity(executor_);
  serve(admission_group, [room = lobby_](socket caller) { return lobby::receive(room, std::move(caller)); });
}

void switchboard::renumber(int rank) {
  options renumbered = settings_;
  renumbered.rank = rank;
  log_ = logger(renumbered);
}

socket_options switchboard::options_for(socket_type type) const {
  // Whoever dials has a deadline of its own, and the callee was listening before anyone knew of it.
  return {.type = type,
          .secret = settings_.secret,
          .timeout = std::chrono::milliseconds::max(),
          .refused_retries = 0,
          .timed_out_retries = 1,
          .encrypt = settings_.encrypt && type != socket_type::proxy};
}

void switchboard::listen(const address& only, port_range ports, std::uint16_t roots_port) {
  listen_on_any_of(only.empty() ? address::any(settings_.socket_family) : only, ports, roots_port);
  only_ = only;
  self_.addresses = offer({});
  lobby_->set_host(self_.host_key, why_loopback_only_);
  local_listener_ = socket(strand_, options_for(socket_type::proxy));
  local_listener_.listen(address::local(self_.local_name()));
  log_.debug("listening at {}", network_listener_.local_address().to_string());
  if (only.empty() && settings_.secret.empty()) {
    log_.warn("anyone who can reach port {} can join this job: set RONDO_SECRET on all ranks",
              network_listener_.local_address().port());
  }
}

void switchboard::listen_on_any_of(const address& where, port_range ports, std::uint16_t roots_port) {
  std::vector<std::uint16_t> choices(1 + ports.last - ports.first);
  std::iota(choices.begin(), choices.end(), ports.first);
  std::ranges::stable_partition(choices, [&](std::uint16_t port) { return port != roots_port; });
  network_listener_ = socket(strand_, options_for(socket_type::unknown));
  for (const std::uint16_t port : choices) {
    try {
      network_listener_.listen(where.with_port(port));
    } catch (const error& trouble) {
      if (trouble.code() != errc::address_in_use || ports.first == ports.last) throw;
      continue;
    }
    if (port != 0 || network_listener_.local_address().port() != roots_port) return;
    // Holding on to it meanwhile makes the kernel choose another.
    const socket unlucky = std::move(network_listener_);
    return listen_on_any_of(where, ports, roots_port);
  }
  raise(errc::address_in_use, "all of RONDO_PORT={}-{} is in use", ports.first, ports.last);
}

void switchboard::offer_towards(const address& root) {
  // A host's own name may map to loopback there, and still be the root of a job on many hosts.
  if (!root.is_loopback()) self_.addresses = offer({&root, 1});
}

std::vector<std::string> switchboard::offer(std::span<const address> root) {
  const std::uint16_t port = network_listener_.local_address().port();
  if (!only_.empty()) return {only_.with_port(port).to_string()};
  if (!settings_.advertise.empty()) {
    const auto [host, advertised_port] = split_host_port(settings_.advertise);
    return {join_host_port(host, advertised_port.value_or(port))};
  }
  constexpr std::size_t most_offered = 16;
  std::vector<std::string> offered;
  try {
    for (const address& each : addresses_to_offer(settings_, root, port)) {
      if (offered.size() < most_offered) offered.push_back(each.to_string());
    }
  } catch (const error& trouble) {
    if (trouble.code() != errc::no_such_interface) throw;
    why_loopback_only_ = trouble.what();
    offered = {address::loopback(settings_.socket_family).with_port(port).to_string()};
  }
  return offered;
}

void switchboard::connect(std::uint64_t group, call_handler answer) {
  if (connected_.empty()) {
    tasks_.spawn(take_calls(shared_from_this(), network_listener_));
    tasks_.spawn(take_calls(shared_from_this(), local_listener_));
    if (!early_.empty()) tasks_.spawn(sweep_early_callers(shared_from_this()));
  }
  const call_handler& added = connected_[group] = std::move(answer);
  while (auto waiting = early_.extract(group)) tasks_.spawn(added(std::move(waiting.mapped())));
}

void switchboard::disconnect(std::uint64_t group, call_handler answer) {
  remember(ended_, most_ended, {group, std::move(answer)});
}

void switchboard::conclude(std::uint64_t group, call_handler answer) {
  remember(concluded_, most_concluded, {group, std::move(answer)});
}

void switchboard::remember(std::deque<ended_group>& list, std::size_t most, ended_group latest) {
  const std::uint64_t group = latest.group;
  list.push_back(std::move(latest));
  if (list.size() > most) list.pop_front();
  early_.erase(group);
  if (connected_.erase(group) != 0 && connected_.empty()) tasks_.cancel();
}

// Null for a group that this rank does not know of.
const switchboard::call_handler* switchboard::handler_for(std::uint64_t group) const {
  for (const auto* const open : {&connected_, &services_}) {
    if (const auto found = open->find(group); found != open->end()) return &found->second;
  }
  for (const auto* const past : {&concluded_, &ended_}) {
    if (const auto found = std::ranges::find(*past, group, &ended_group::group); found != past->end())
      return &found->answer;
  }
  return nullptr;
}

asio::awaitable<void> switchboard::take_calls(std::shared_ptr<switchboard> self, socket& listener) {
  while (listener.state() != socket_state::error) {
    std::optional<failure> trouble;
    try {
      socket caller = co_await listener.async_accept();
      self->tasks_.spawn(put_through(self, std::move(caller)));
    } catch (const error& caught) {
      if (caught.code() == errc::cancelled) co_return;
      trouble = caught.failure();
    }
    if (!trouble) continue;
    self->log_.warn("a connection was turned away: {}", trouble->message);
    if (self->on_trouble) self->on_trouble(*trouble);
    if (trouble->code == errc::limit_reached) co_await sleep_until(clock::now() + std::chrono::seconds(1));
  }
}

asio::awaitable<void> switchboard::put_through(std::shared_ptr<switchboard> self, socket caller) {
  co_await send_message(caller, self->self_.id);
  const auto group = co_await receive_message<std::uint64_t>(caller);
  if (const call_handler* const known = self->handler_for(group)) {
    if (const call_handler answer = *known) co_await answer(std::move(caller));
  } else if (group != join_group && self->early_.size() < max_ranks) {
    keep_alive(caller.native_handle());
    self->early_.emplace(group, std::move(caller));
    // With no group connected, a sweep would keep `run()` from returning. `connect` starts one then.
    if (self->early_.size() == 1 && !self->connected_.empty()) self->tasks_.spawn(sweep_early_callers(self));
  }
}

// A group may never open here: its split was given up, say. Then its callers give up too, or their host is found gone.
asio::awaitable<void> switchboard::sweep_early_callers(std::shared_ptr<switchboard> self) {
  while (!self->early_.empty()) {
    co_await sleep_until(clock::now() + std::chrono::milliseconds(500));
    std::erase_if(self->early_, [](const auto& entry) { return has_left(entry.second); });
  }
}

asio::awaitable<socket> switchboard::dial(member callee, std::uint64_t group, socket_type type, time_point deadline) {
  const std::shared_ptr<switchboard> alive = shared_from_this();
  std::vector<route> ways;
  if (type == socket_type::proxy) {
    ways.push_back({address::local(callee.local_name())});
  } else {
    ways = co_await routes_.routes_to(callee, self_.host_key);
  }
  answered_call call = co_await dial_any(std::move(ways), options_for(type), callee.id, deadline);
  if (type != socket_type::proxy) routes_.note_success(callee.id, call.way);
  co_await send_message(call.connection, group);
  co_return std::move(call.connection);
}

asio::awaitable<socket> switchboard::dial_over(route way, std::uint64_t callee, std::uint64_t group,
                                               outage_limits limits) {
  std::vector<route> ways(1, way);
  host_check check{limits.dial, limits.stuck};
  answered_call call = co_await dial_any(std::move(ways), options_for(socket_type::net_socket), callee, never, &check);
  co_await send_message(call.connection, group);
  co_return std::move(call.connection);
}

}  // namespace rondo::detail
