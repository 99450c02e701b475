#include "collectives/node/node.hpp"

#include "collectives/node/arguments.hpp"
#include "runtime/errors/raise.hpp"

namespace rondo::detail {
namespace {

// The kernel gives no event when the last byte sent is acknowledged.
constexpr auto drain_interval = std::chrono::milliseconds(2);
// Links that are in use are looked at this often, since watching them would slow down each message.
constexpr auto sweep_interval = std::chrono::milliseconds(10);

// Enough for what is in flight, for what the kernels of both hosts hold, and for acknowledgements that are under way.
std::size_t replay_window_for(const message_limits& limits) {
  return (std::size_t{16} << 20U) + (2 * limits.in_flight);
}

}  // namespace

node::node(node_setup setup)
    : links_(setup.job.layout.size()),
      rank_(setup.rank),
      counts_(setup.hosts),
      verdicts_(rank_, setup.hosts),
      log_(setup.log),
      planner_(rank_, setup.job, setup.planning, setup.log),
      engine_(rank_, routes_, counts_, planner_.limits()),
      message_settings_(setup.messages),
      mailbox_({rank_, routes_, counts_, planner_.limits(), message_settings_, verdicts_, finished_}),
      keyed_({rank_, routes_, counts_, planner_.limits(), message_settings_, verdicts_, finished_}, planner_),
      control_(rank_, counts_.ranks(), links_, verdicts_),
      watchdog_(engine_, control_, verdicts_, setup.log, setup.timeout, setup.unreachable_timeout,
                [this](operation& op, time_point now) { return review_failing_alone(op, now); }),
      mender_(
          {rank_, outage_limits(setup.unreachable_timeout, setup.job.network),
           setup.replay_window.value_or(replay_window_for(planner_.limits())), [this] { alarm_ = time_point::min(); }},
          links_, verdicts_, counts_, setup.log),
      timeout_(setup.timeout) {}

template <class Work>
bool node::guarded(time_point now, Work work) {
  try {
    return work();
  } catch (link_fault& fault) {
    watchdog_.suspect(std::move(fault), now);
    alarm_ = now;
  } catch (const disagreement& found) {
    if (found.to_compare) {
      watchdog_.suspect(found, now);
      alarm_ = now;
    } else {
      fail(verdicts_.mismatch(found));
    }
  } catch (const device_fault& fault) {
    fail(verdicts_.own(fault.cause.code, "failed: " + fault.cause.message));
  } catch (control_plane::reported_failure& report) {
    fail(std::move(report.diagnosis));
  } catch (...) {
    const failure cause = current_failure();
    fail(verdicts_.own(cause.code, "failed: " + cause.message));
  }
  return true;
}

void node::install(link_id id, std::unique_ptr<link> opened, std::string reason, bool is_bridge,
                   std::optional<std::uint32_t> generation) {
  if (is_over()) return;
  const bool resumes_removed_link = generation.value_or(0) > 0 && links_.was_removed(id);
  const bool is_new = links_.find(id) == nullptr && !resumes_removed_link;
  if (generation) alarm_ = time_point::min();
  if (!is_new) {
    const bool has_resumed = generation && mender_.resume(id, std::move(opened), *generation);
    if (has_resumed && carries_data(id.lane) && !reason.empty())
      counts_.note_link(id, *links_.find(id), std::move(reason));
    return;
  }
  if (generation) opened = mender_.adopt(id, std::move(opened), *generation);
  if (carries_data(id.lane)) counts_.note_link(id, *opened, std::move(reason));
  links_.install(id, std::move(opened));
  if (id.lane == lane::point_to_point) mailbox_.add_peer(id.peer);
  if (id.lane == lane::keyed) keyed_.add_peer(id.peer);
  if (id.lane == lane::point_to_point || id.lane == lane::keyed) alarm_ = time_point::min();
  if (id.lane != lane::control) return;
  control_.add_neighbour(id.peer, is_bridge);
  if (is_bridge) log_.debug("rank {} is a new control neighbour", id.peer);
  alarm_ = time_point::min();
}

void node::could_not_open(link_id id, const failure& cause, time_point now, bool vital) {
  if (is_over()) return;
  // The peer would only see its link end, so it must be told of a shortage here.
  const bool is_shortage = cause.code == errc::limit_reached && carries_data(id.lane);
  if (id.lane != lane::control && !is_shortage) {
    links_.could_not_open(id, cause);
  } else if (!vital && !is_shortage) {
    control_.give_up_on(id.peer, now);
  } else {
    watchdog_.suspect({id.peer, cause}, now);
  }
  alarm_ = now;
}

void node::redial_failed(link_id id, std::uint32_t generation, const failure& cause) {
  if (is_over()) return;
  mender_.redial_failed(id, generation, cause);
  alarm_ = time_point::min();
}

bool node::try_straight(const request& what, const brief_wait& wait) noexcept {
  if (!call_cache::is_cacheable(what) || phase_ != phase::open || !engine_.is_idle() || control_.must_check_next() ||
      watchdog_.has_suspect() || outstanding() >= most_operations) {
    return false;
  }
  const straight_run* const prepared = cache_.find(call_cache::key_of(what));
  if (prepared == nullptr) return false;

  straight_run::arguments given{prepared->call(), static_cast<const std::byte*>(what.input.data()),
                                static_cast<std::byte*>(what.output.data()), wait};
  given.call.number = static_cast<std::uint32_t>(control_.calls());
  given.call.tag = what.options.tag;
  if (what.verb == verb::barrier) given.input = given.output = engine_.barrier_token();
  if (!engine_.try_straight(*prepared, given)) return false;
  control_.record_unchecked(given.call);
  counts_.count_success();
  return true;
}

void node::submit(request& what, operation& op) {
  // Interpreting it blanks the buffers that this rank ignores.
  const std::optional form = call_cache::is_cacheable(what) ? std::optional(call_cache::key_of(what)) : std::nullopt;
  try {
    interpret(what, rank_, counts_.ranks(), op);
  } catch (const error& rejection) {
    return refuse(op, rejection.failure());
  }
  submit(op);
  if (!form || op.outcome || cache_.find(*form) != nullptr) return;
  if (const std::optional<straight_run> prepared = straight_run::of(op)) cache_.remember(*form, *prepared);
}

void node::submit(operation& op) {
  op.outcome = failure_;
  if (failure_) return finished_.push_back(op);
  if (phase_ != phase::open) return refuse(op, {errc::closed, "the communicator is closed"});
  if (op.type == operation_type::close) {
    close_ = &op;
    phase_ = phase::finishing;
    alarm_ = op.started;
    guarded(op.started, [&] {
      mailbox_.begin_closing(later_by(op.started, timeout_));
      return true;
    });
    return;
  }
  try {
    check(op, 0);
  } catch (const error& rejection) {
    return refuse(op, rejection.failure());
  } catch (...) {
    // Memory ran out. A straight run may have sent for this call, so it cannot fail alone.
    abort(current_failure().code, "failed: " + current_failure().message);
    return submit(op);
  }
  alarm_ = std::min(alarm_, watchdog_.watch(op));
  guarded(op.started, [&] {
    start(op);
    return true;
  });
  if (!op.is_ordered()) note_traffic(op.started);
}

void node::check(operation& op, std::size_t along_with) {
  if (outstanding() + along_with >= most_operations) {
    raise(errc::limit_reached, "no more than {} operations may be outstanding", most_operations);
  }
  if (op.key) return keyed_.prepare(op);
  if (op.type == operation_type::collective && !op.work) planner_.prepare(op);
}

void node::check_all(std::span<operation* const> ops) {
  for (operation* const op : ops) check(*op, ops.size() - 1);
}

void node::start(operation& op) {
  if (op.key) return keyed_.submit(op);
  if (op.type != operation_type::collective) return mailbox_.submit(op);
  op.number = control_.calls();
  op.call.number = static_cast<std::uint32_t>(op.number);
  engine_.submit(op);
  control_.record(op.call, engine_.operations().size() - 1);
}

void node::refuse(operation& op, failure why) {
  if (op.key) keyed_.note_refusal(*op.key, op.started);
  op.outcome = std::make_shared<const failure>(std::move(why));
  op.was_refused = true;
  finished_.push_back(op);
}

bool node::poll(time_point now) {
  if (!moves_data()) return false;
  if (awaited_peer_ >= 0) {
    counts_.with(awaited_peer_).nanoseconds_waited +=
        std::max(now - last_poll_, clock::duration::zero()) / std::chrono::nanoseconds(1);
  }
  const bool moved = guarded(now, [&] {
    const bool device_moved = device() && device()->poll();
    const bool collectives_moved = engine_.poll(finished_);
    if (engine_.wants_device_chunks() != planner_.uses_device_chunks()) change_chunks();
    const bool keys_moved = !keyed_.empty() && keyed_.poll(now);
    return (!mailbox_.empty() && mailbox_.poll(now)) || keys_moved || collectives_moved || device_moved;
  });
  note_traffic(now);
  awaited_peer_ = moved || engine_.operations().empty() ? -1 : engine_.awaited_peer();
  last_poll_ = now;
  if (phase_ == phase::finishing && !is_busy()) alarm_ = now;
  return moved;
}

void node::note_traffic(time_point now) noexcept {
  if (is_over()) return;
  if (channel_traffic() != traffic_at_sweep_) {
    is_listening_ = false;
    alarm_ = std::min(alarm_, now + sweep_interval);
  }
  if (mailbox_.channels().has_lost_links() || keyed_.channels().has_lost_links()) alarm_ = now;
}

void node::stop_listening(time_point now) noexcept {
  if (std::exchange(is_listening_, false)) alarm_ = std::min(alarm_, is_busy() ? now + sweep_interval : now);
}

bool node::has_ended(link_id id) noexcept {
  return (id.lane == lane::point_to_point && mailbox_.channels().has_ended(id.peer)) ||
         (id.lane == lane::keyed && keyed_.channels().has_ended(id.peer));
}

time_point node::sweep(time_point now) {
  is_listening_ = false;
  if (is_draining_ || watchdog_.has_suspect()) return never;
  if (watchdog_.has_excused_all()) {
    mailbox_.channels().excuse_lost_links();
    if (keyed_.channels().excuse_lost_links()) keyed_.wake_all();
  }
  time_point next = std::min(mailbox_.sweep(now), keyed_.sweep(now));
  for (channel_table* const channels : {&mailbox_.channels(), &keyed_.channels()}) {
    if (channels->has_lost_links()) next = now;
    for (link_fault& fault : channels->take_lost_links()) watchdog_.note_lost_link(std::move(fault));
  }
  const bool is_quiet = std::exchange(traffic_at_sweep_, channel_traffic()) == channel_traffic();
  is_listening_ = is_quiet && !(mailbox_.channels().empty() && keyed_.channels().empty());
  return is_quiet ? next : std::min(next, now + sweep_interval);
}

time_point node::review_failing_alone(operation& op, time_point now) {
  if (op.key) return keyed_.review(op, now);
  if (now < op.deadline) return op.deadline;
  mailbox_.time_out(op, now);
  return never;
}

void node::change_chunks() {
  planner_.use_device_chunks(engine_.wants_device_chunks());
  log_.debug("chunks now suit {} memory", planner_.uses_device_chunks() ? "device" : "host");
  cache_ = {};
  for (operation& op : engine_.operations()) planner_.prepare(op);
}

void node::attend(time_point now) {
  if (is_over()) return;
  guarded(now, [&] {
    alarm_ = never;
    // A diagnosis should know the answers that have come.
    if (!keyed_.empty() && !watchdog_.has_suspect()) keyed_.catch_up(now);
    for (operation& op : finished_) op.watched.unlink();
    const time_point mend_at = mender_.review(now);
    for (link_fault& fault : mender_.take_faults()) watchdog_.note_lost_link(std::move(fault));
    control_.poll(now);
    // A link that has broken meanwhile has set the alarm.
    const time_point next = std::min({mend_at, control_.bridge_gaps(now), watchdog_.review(now), sweep(now)});
    alarm_ = std::min(alarm_, next);
    if (close_ != nullptr && !is_busy() && !watchdog_.has_suspect()) continue_closing(now);
    return true;
  });
}

operation* node::take_finished() noexcept {
  if (finished_.empty()) return nullptr;
  operation& op = finished_.front();
  finished_.pop_front();
  op.watched.unlink();
  if (!op.outcome && op.type != operation_type::close) counts_.count_success();
  return &op;
}

void node::free_memory() noexcept {
  engine_.free_scratch();
  mailbox_.free_memory();
  keyed_.free_memory();
}

void node::continue_closing(time_point now) {
  if (phase_ == phase::finishing) {
    phase_ = phase::lingering;
    close_->deadline = close_->deadline == never ? never : now + (close_->deadline - close_->started);
    deliver_by_ = close_->has_own_deadline ? close_->deadline : later_by(now, timeout_);
    mender_.begin_closing();
    control_.say_goodbye();
  }
  is_draining_ = is_draining_ || (keyed_.say_closing() && mailbox_.is_flushed()) || now >= close_->deadline;
  if (!is_draining_) {
    alarm_ = std::min({alarm_, close_->deadline, now + drain_interval});
    return;
  }
  bool drained = !mender_.is_dialling_for_data();
  for (const link_id id : links_.open_links())
    drained = (!carries_data(id.lane) || links_.find(id)->drain()) && drained;
  if (now >= close_->deadline && now < deliver_by_ && !mender_.is_delivered()) {
    if (!std::exchange(has_warned_of_close_, true))
      log_.warn("closing waits for what this rank has sent to reach a host that is busy or silent");
    alarm_ = std::min(alarm_, now + std::min<clock::duration>(drain_interval + (now - close_->deadline) / 8,
                                                              std::chrono::milliseconds(100)));
    return;
  }
  if (!drained && now >= close_->deadline) {
    log_.warn("closing while a busy rank has yet to take its data, which may be lost");
  }
  if ((drained && control_.is_alone()) || now >= close_->deadline) return end(phase::closed);
  alarm_ = std::min({alarm_, close_->deadline, drained ? never : now + drain_interval});
}

void node::cancel(operation& op, errc code, std::string_view action, bool may_withdraw) {
  if (is_over()) return;
  const failure why = verdicts_.own(code, fmt::format("{} {}", action, describe(op)),
                                    op.is_ordered() ? std::optional(op.number) : std::nullopt);
  if (op.is_ordered() || op.type == operation_type::close || !may_withdraw) return fail(why);
  alarm_ = time_point::min();
  guarded(op.started, [&] {
    if (op.key) {
      keyed_.give_up(op, {errc::cancelled, why.message, why.culprits});
    } else if (!mailbox_.give_up(op, {errc::cancelled, describe(op) + " was cancelled"})) {
      fail(why);
    }
    return true;
  });
}

void node::abort(error_code code, std::string_view action) { abort(verdicts_.own(code, action)); }

void node::abort(failure diagnosis) {
  if (!is_over()) fail(std::move(diagnosis));
}

std::uint64_t node::first_incomplete() const noexcept {
  if (failure_) return incomplete_at_failure_;
  return engine_.operations().empty() ? control_.calls() : engine_.operations().front().number;
}

void node::fail(failure diagnosis) {
  incomplete_at_failure_ = first_incomplete();
  control_.announce(diagnosis);
  if (!diagnosis.operation && !engine_.operations().empty()) diagnosis.operation = incomplete_at_failure_;
  log_.info("the communicator failed: {}", diagnosis.message);
  failure_ = std::make_shared<const failure>(std::move(diagnosis));
  end(phase::failed);
}

void node::end(phase last) {
  phase_ = last;
  alarm_ = never;
  is_listening_ = false;
  if (device()) device()->quiesce();
  engine_.quiesce();
  control_.forget_neighbours();
  for (const link_id id : std::vector(links_.open_links())) links_.remove(id);

  operation_list ended;
  ended.splice(ended.end(), engine_.operations());
  mailbox_.take_all(ended);
  keyed_.take_all(ended);
  if (close_ != nullptr) ended.push_back(*std::exchange(close_, nullptr));
  for (operation& op : ended) op.outcome = failure_;
  finished_.splice(finished_.end(), ended);
}

}  // namespace rondo::detail
