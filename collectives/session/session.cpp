#include "collectives/session/session.hpp"

#include "collectives/node/arguments.hpp"
#include "collectives/session/node_setup.hpp"
#include "runtime/async/event_loop.hpp"
#include "runtime/errors/raise.hpp"

#include <algorithm>

namespace rondo::detail {
namespace {

constexpr auto default_linger = std::chrono::seconds(2);

}  // namespace

/// What must wait until the mutex is released.
struct session::deferred_actions {
  ended_calls ended;
  /// Set if there are successes to complete. Their handlers may destroy the communicator on another thread.
  std::shared_ptr<completion_queue> completions;
  std::shared_ptr<mesh> links;
  std::vector<link_id> to_open;
  std::vector<redial> to_redial;
  bool stops_links = false;
  std::shared_ptr<const failure> fault;
  std::shared_ptr<rank_resources> dropped;
  std::shared_lock<std::shared_mutex> context_pin;

  void run() noexcept {
    for (const link_id id : to_open) links->open(id);
    for (const redial& wish : to_redial) links->reopen(wish);
    if (stops_links) links->stop(fault);
    links.reset();
    dropped.reset();
    context_pin = {};
    if (completions) completions->flush();
    ended.complete_failures();
  }
};

session::session(std::shared_ptr<rank_resources> resources, std::shared_ptr<const roster> job, int rank)
    : io_core(resources->board->executor(), resources->board->log()),
      rank_(rank),
      job_(std::move(job)),
      segments_(resources->segments),
      lobby_(resources->board->lobby()),
      timeout_(resources->board->settings().timeout),
      resources_(std::move(resources)),
      node_(node_setup_for(resources_->board->settings(), *job_, rank, log())) {}

communicator session::open(const std::shared_ptr<mesh>& links, std::shared_ptr<mesh::client> receiver) {
  communicator handle;
  handle.session_ = shared_from_this();
  const std::shared_ptr<switchboard> board = resources_->board;
  const options& settings = board->settings();
  mesh_ = links;
  poller_.emplace(get_executor(), weak_from_this(), settings.spin, resources_->rivals);
  if (resources_->trace) timeline_.emplace(resources_->trace, rank_, job_->size());
  lobby_->observers().add(weak_from_this());
  links->start(std::move(receiver));
  if (settings.abort_flag) {
    on_abort_flag_.emplace(settings.abort_flag->token(), [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->abort("aborted: its abort flag was set");
    });
  }
  return handle;
}

communicator session::failed_communicator(const failure& why) {
  communicator handle;
  handle.join_failure_ = std::make_shared<const failure>(why);
  return handle;
}

void session::refuse_forked_child() const {
  if (home_.is_inherited()) raise(errc::invalid_state, "a forked child cannot use its parent's communicator");
}

template <class Work>
void session::locked(Work work) noexcept {
  // A forked child has copies of the job's objects, but no part in it.
  if (!home_.is_inherited()) locked(lock(mutex_), work);
}

// Nothing here can report to a caller, so what goes wrong (the reactor is out of memory, say) fails the communicator.
template <class Work>
void session::locked(lock held, Work work) noexcept {
  deferred_actions after;
  try {
    work(after);
    settle(after);
  } catch (...) {
    const failure cause = current_failure();
    node_.abort(cause.code, "failed: " + cause.message);
    settle(after);
  }
  if (after.ended.pass_successes_to(completions_)) after.completions = {shared_from_this(), &completions_};
  if (after.links || after.dropped) after.context_pin = pin_context();
  held.unlock();
  after.run();
}

// Acts on what the node has asked for and finished.
void session::settle(deferred_actions& after) {
  if (link_table& links = node_.links(); links.needs_attention()) {
    for (const std::shared_ptr<link>& removed : links.take_removed()) {
      for (const int file : removed->descriptors()) poller_->forget(file);
    }
    after.to_open = links.take_wanted();
    after.to_redial = links.take_redials();
    after.links = mesh_;
  }
  while (operation* const op = node_.take_finished()) {
    if (timeline_ && !op->was_refused) timeline_->record(*op);
    calls_.finish(static_cast<call_table::call&>(*op), after.ended);
  }
  if (loop() && is_busy_ != node_.is_busy()) loop()->count_busy(is_busy_ = node_.is_busy());
  if (node_.state() != node::phase::open) {
    fault_ = node_.fault().get();
    is_open_ = false;
  }
  if (!poller_) return;
  if (!node_.is_over()) {
    poller_->set_alarm(node_.alarm());
    if (node_.is_busy() && !is_asleep_) poller_->request_turn();
    return;
  }

  poller_.reset();
  node_.free_memory();
  node_.set_device(nullptr);
  if (timeline_) std::exchange(timeline_, std::nullopt)->end(node_.fault().get());
  after.links = std::move(mesh_);
  after.stops_links = true;
  after.fault = node_.fault();
  // After a failure, a recovery needs them.
  if (!node_.fault()) drop_resources(after);
  failure_waiters_.end_all(node_.fault(), after.ended);
  applicant_waiters_.end_all(why_over(), after.ended);
}

std::shared_ptr<const failure> session::why_over() const {
  return node_.fault() ? node_.fault()
                       : std::make_shared<const failure>(failure{errc::closed, "the communicator is closed"});
}

void session::drop_resources(deferred_actions& after) {
  has_resources_ = false;
  if (resources_) after.dropped = std::move(resources_);
}

// True if the call has succeeded, and so has needed no completion.
template <class MakeCompletion>
bool session::start_one(request& what, MakeCompletion make_completion) {
  refuse_forked_child();
  if (has_stream(what)) [[unlikely]] {
    const device_check checked = check_device(*this, {&what, 1});
    locked([&](deferred_actions& after) { submit(what, make_completion(), checked, after); });
    return false;
  }
  lock held(mutex_);
  if (poller_ && !timeline_ && completions_.is_idle() && node_.try_straight(what, wait_briefly_)) return true;
  locked(std::move(held), [&](deferred_actions& after) { submit(what, make_completion(), {}, after); });
  return false;
}

future<void> session::start(request& what) {
  future<void> result;
  const bool has_succeeded = start_one(what, [&] {
    auto [made, done] = future_access::make<void>(shared_from_this());
    result = std::move(made);
    return std::move(done);
  });
  if (!has_succeeded && !result.valid()) throw std::bad_alloc();
  return result;
}

void session::start(request& what, completion<> done) {
  if (start_one(what, [&] { return std::move(done); })) done.succeed();
}

void session::start_receive(request& what, completion<> done, const void* id) {
  refuse_forked_child();
  what.options.deadline = what.options.deadline.value_or(no_deadline);
  locked([&](deferred_actions& after) { submit(what, std::move(done), {}, after, id); });
}

void session::submit(request& what, completion<> done, const device_check& checked, deferred_actions& after,
                     const void* id) {
  if (std::shared_ptr<const failure> refusal = refusal_of(checked)) {
    if (what.options.diagnosis != nullptr) *what.options.diagnosis = *refusal;
    return after.ended.add(std::move(done), std::move(refusal));
  }
  const time_point now = clock::now();
  const bool is_ordered = what.verb <= verb::split && !what.options.key;
  const bool is_first = !is_ordered || node_.first_incomplete() == node_.calls();
  if (what.verb == verb::close && node_.fault()) drop_resources(after);
  call_table::call& op = calls_.acquire();
  calls_.enter(op, std::move(done), id);
  op.awaited = checked.streams_reached;
  set_options(op, what, now);
  node_.submit(what, op);

  if (op.key && node_.outstanding() == 1) return take_turn(poll_briefly(now));
  if (is_first) return take_turn(now);
  // Its first messages leave now, but the caller has shown that it will not wait for the answers.
  if (node_.is_keeping_up()) {
    node_.poll(now);
    is_asleep_ = false;
  }
}

void session::start_group(std::span<request> all, const call_options& shared, completion<> done) {
  for (request& what : all) what.within(shared);
  if (all.size() == 1) return start(all.front(), std::move(done));
  refuse_forked_child();
  const device_check checked = std::ranges::any_of(all, has_stream) ? check_device(*this, all) : device_check();
  locked([&](deferred_actions& after) {
    const time_point now = clock::now();
    const auto group = std::make_shared<call_table::group_state>();
    std::vector<operation*> members;
    std::vector<operation*> running;
    try {
      if (const std::shared_ptr<const failure> refusal = refusal_of(checked)) throw error(*refusal);
      for (request& what : all) {
        call_table::call& op = calls_.acquire();
        members.push_back(&op);
        interpret(what, rank_, job_->size(), op);
        if (op.where == memory::device) op.awaited = checked.streams_reached;
        set_options(op, what, now);
      }
      std::vector<operation*> fused = group->fused.fuse(members);
      node_.check_all(fused);
      running = std::move(fused);
    } catch (const error& rejection) {
      group->outcome = std::make_shared<const failure>(rejection.failure());
      if (shared.diagnosis != nullptr) *shared.diagnosis = rejection.failure();
    }
    group->done = std::move(done);
    group->size = group->unfinished = running.size();
    for (operation* const op : running) calls_.enter(static_cast<call_table::call&>(*op), group);
    for (operation* const op : members) {
      if (auto& member = static_cast<call_table::call&>(*op); !member.group) calls_.release(member);
    }
    if (running.empty()) return after.ended.add(std::move(group->done), group->outcome);
    for (operation* const op : running) node_.submit(*op);
    take_turn(now);
  });
}

// Why a call cannot even be given to the node, or null.
std::shared_ptr<const failure> session::refusal_of(const device_check& checked) const {
  if (!is_shut_down_) return checked.rejection;
  return std::make_shared<const failure>(failure{errc::broken_promise, "the communicator's io_context is gone"});
}

void session::set_options(call_table::call& op, const request& what, time_point now) const {
  op.diagnosis = what.options.diagnosis;
  op.started = now;
  op.has_own_deadline = what.options.deadline.has_value();
  op.deadline = what.options.deadline ? std::max(*what.options.deadline, now)
                                      : later_by(now, what.verb == verb::close ? default_linger : timeout_);
}

// As a straight run does, for a keyed call. Where ranks share cores, one yield would use up a whole turn.
time_point session::poll_briefly(time_point now) {
  constexpr int most_polls = 16;
  for (int polls = 0, waits = 0; polls < most_polls && node_.is_busy() && !node_.links().needs_attention(); ++polls) {
    if (node_.poll(now)) continue;
    if (!poller_->wait_briefly(waits++)) break;
    now = clock::now();
  }
  return now;
}

// The call that starts an operation takes a turn too, since a peer that is about to answer does so sooner than a trip
// through the `io_context` would end.
void session::take_turn(time_point now) {
  is_asleep_ = false;
  if (!node_.is_busy()) return;
  const poller::advice next = poller_->take_turn(now, [this](time_point time) {
    const bool moved = node_.poll(time);
    // The mesh can open a link only once this turn is over.
    if (node_.has_finished_any() || !node_.is_busy() || node_.links().needs_attention())
      return poller::activity::finished;
    if (mutex_.is_wanted()) return moved ? poller::activity::finished : poller::activity::interrupted;
    return moved ? poller::activity::moved : poller::activity::stalled;
  });
  is_asleep_ = next == poller::advice::sleep && arm(lanes::data);
  // A link may have data that no operation waits for, which only `attend` reads.
  if (next == poller::advice::sleep && !is_asleep_) node_.stop_listening(now);
}

// Watches the links of these lanes. False if one has something already.
bool session::arm(lanes which) {
  const bool control = which == lanes::control;
  const auto watch = [&](const wakeup& wanted) {
    const poller::event cause = control ? poller::event::control : poller::event::data;
    if (wanted.now) return false;
    for (const int file : wanted.readable) {
      if (file >= 0) poller_->watch(file, poller::direction::read, cause);
    }
    if (wanted.writable >= 0) poller_->watch(wanted.writable, poller::direction::write, cause);
    return true;
  };
  // With a link under suspicion, the node moves no data until it has its verdict.
  if (which == lanes::data && !node_.moves_data()) return true;
  for (const link_id id : node_.links().open_links()) {
    const bool is_meant = which == lanes::messages_and_keys ? id.lane == lane::point_to_point || id.lane == lane::keyed
                                                            : (id.lane == lane::control) == control;
    if (is_meant && !node_.has_ended(id) && !watch(node_.links().find(id)->prepare_sleep())) return false;
  }
  return which != lanes::data || !node_.device() || watch(node_.device()->prepare_sleep());
}

void session::wake(poller::event cause) {
  locked([&](deferred_actions&) {
    if (!poller_) return;
    if (cause == poller::event::turn) poller_->begin_turn();
    const time_point now = clock::now();
    if (cause == poller::event::data) node_.stop_listening(now);
    if (cause != poller::event::control) return take_turn(now);
    node_.attend(now);
    if (!arm(lanes::control) || (node_.is_listening() && !arm(lanes::messages_and_keys)))
      poller_->set_alarm(time_point::min());
    // Looking after a data link may have read what the engine is waiting for.
    is_asleep_ = false;
  });
}

void session::install(link_id id, std::unique_ptr<link> opened, std::string reason, bool is_bridge,
                      std::optional<std::uint32_t> generation) {
  locked([&](deferred_actions&) {
    node_.install(id, std::move(opened), std::move(reason), is_bridge, generation);
    is_asleep_ = false;
  });
}

void session::could_not_open(link_id id, const failure& cause, bool vital) {
  locked([&](deferred_actions&) {
    node_.could_not_open(id, cause, clock::now(), vital);
    is_asleep_ = false;
  });
}

void session::add_stream(link_id id, std::uint32_t generation, int number, byte_stream connection) {
  locked([&](deferred_actions&) {
    node_.add_stream(id, generation, number, std::move(connection));
    is_asleep_ = false;
  });
}

void session::renew(link_id id) {
  locked([&](deferred_actions&) { node_.renew(id); });
}

void session::redial_failed(link_id id, std::uint32_t generation, const failure& cause) {
  locked([&](deferred_actions&) { node_.redial_failed(id, generation, cause); });
}

std::shared_ptr<accelerator> session::device(const std::function<std::shared_ptr<accelerator>(link_table&)>& attach) {
  std::shared_ptr<accelerator> served;
  locked([&](deferred_actions&) {
    if (attach && !node_.device() && !node_.is_over()) node_.set_device(attach(node_.links()));
    served = node_.device();
  });
  return served;
}

void session::wait_failure(completion<> done) {
  refuse_forked_child();
  locked([&](deferred_actions& after) {
    poller_ ? failure_waiters_.add(std::move(done)) : after.ended.add(std::move(done), node_.fault());
  });
}

void session::wait_applicant(completion<> done) {
  refuse_forked_child();
  locked([&](deferred_actions& after) {
    if (!poller_) return after.ended.add(std::move(done), why_over());
    applicants() > 0 ? after.ended.add(std::move(done), nullptr) : applicant_waiters_.add(std::move(done));
  });
}

void session::applicant_arrived() {
  locked([&](deferred_actions& after) {
    if (applicants() > 0) applicant_waiters_.end_all(nullptr, after.ended);
  });
}

void session::cancel(const void* id, cancel_reason reason) noexcept {
  const bool dropped = reason == cancel_reason::future_dropped;
  locked([&](deferred_actions& after) {
    failure_waiters_.cancel(id, after.ended);
    applicant_waiters_.cancel(id, after.ended);
    for (call_table::call* const op : calls_.with_id(id)) {
      node_.cancel(*op, dropped ? errc::aborted : errc::cancelled,
                   dropped ? "dropped the unfinished future of" : "cancelled", op->may_withdraw());
    }
    is_asleep_ = false;
  });
}

void session::abort(std::string_view action, errc code) noexcept {
  locked([&](deferred_actions&) { node_.abort(code, action); });
}

void session::abort(failure diagnosis) noexcept {
  locked([&](deferred_actions&) { node_.abort(std::move(diagnosis)); });
}

void session::release() noexcept {
  locked([&](deferred_actions& after) {
    node_.abort(errc::aborted, "destroyed its communicator without closing it");
    drop_resources(after);
  });
}

// The deferred actions are dropped rather than run, which abandons the calls.
void session::shutdown() noexcept {
  deferred_actions after;
  const lock held(mutex_);
  is_shut_down_ = true;
  node_.abort(errc::aborted, "destroyed its io_context without closing its communicator");
  settle(after);
  drop_resources(after);
}

rondo::stats session::stats() const {
  rondo::stats found = node_.counts().snapshot();
  found.network = job_->network;
  for (int rank = 0; rank < job_->size(); ++rank) found.peers[rank].site = job_->members[rank].site;
  return found;
}

std::optional<failure> session::fault() const {
  const failure* const known = fault_;
  return known != nullptr ? std::optional(*known) : std::nullopt;
}

std::shared_ptr<rank_resources> session::resources() {
  refuse_forked_child();
  const lock held(mutex_);
  return resources_;
}

std::shared_ptr<rank_resources> session::take_resources() {
  refuse_forked_child();
  const lock held(mutex_);
  has_resources_ = false;
  return std::move(resources_);
}

std::uint64_t session::first_incomplete() {
  const lock held(mutex_);
  return node_.first_incomplete();
}

std::uint64_t session::calls() {
  const lock held(mutex_);
  return node_.calls();
}

}  // namespace rondo::detail
