#include "test/support/simulated_job.hpp"

#include "collectives/node/arguments.hpp"
#include "test/support/simulated_device.hpp"

namespace rondo::test {

using namespace detail;
using namespace std::chrono_literals;

namespace {

// From paths that hold less than a chunk to those that hold dozens.
network_model network_for(const topology& layout, const plan_settings& planning) {
  // Not the job's own dice, so that jobs which differ only in their timing have the same network.
  dice random(planning.chunk_limit + layout.size());
  const auto paths = std::to_array<network_path>({{50us, 10'000'000'000}, {2ms, 1'000'000'000}, {20ms, 500'000'000}});
  return {random.pick(paths), random.pick(paths)};
}

}  // namespace

simulated_job::simulated_job(dice& random, const topology& layout, plan_settings planning, bool with_devices,
                             bool is_resumable, const message_settings& messages)
    : random_(random), ranks_(layout.size()) {
  if (is_resumable) first_generation_ = 0;
  // From one that holds a single message to one that is never full.
  const std::size_t replay_window = std::size_t{16} << (is_resumable ? random.below(12) : 0);
  std::vector<std::string> hosts(size());
  for (int rank = 0; rank < size(); ++rank) hosts[rank] = fmt::format("host{}", rank);
  cluster job{layout};
  if (!job.is_one_host()) job.network = network_for(layout, planning);
  options logging;
  logging.log_sink = [kept = warnings_](log_level, std::string_view text) { kept->emplace_back(text); };
  for (int rank = 0; rank < size(); ++rank) {
    ranks_[rank].node = std::make_unique<detail::node>(
        node_setup{rank, hosts, job, planning, logger(logging), timeout, unreachable_timeout, replay_window, messages});
    if (with_devices) node(rank).set_device(make_simulated_device(random));
    for (const int peer : control_neighbours(rank, size())) {
      if (peer < rank) connect(rank, {peer, lane::control}, false);
    }
  }
}

std::array<std::unique_ptr<detail::link>, 2> simulated_job::lay_cable(int rank, link_id id) {
  const bool like_rdma = first_generation_ && id.lane != lane::control && random_.one_in(3);
  memory_link_pair pair = make_memory_links(random_, id.lane, like_rdma);
  cables_.push_back({rank, id, pair.wire});
  return std::move(pair.ends);
}

void simulated_job::connect(int rank, link_id id, bool is_bridge) {
  auto [near, far] = lay_cable(rank, id);
  node(id.peer).install({rank, id.lane}, std::move(far), {}, is_bridge, first_generation_);
  if (is_bridge && resets_to_come_ > 0 && random_.one_in(8)) return near->abandon();
  node(rank).install(id, std::move(near), {}, is_bridge, first_generation_);
}

// Does what a mesh would. False while the call is under way.
bool simulated_job::try_redial(pending_redial& dial) {
  const link_id id = dial.wish.id;
  const std::uint32_t generation = dial.wish.generation;
  if (!ranks_[dial.from].node || node(dial.from).is_over()) return true;
  if (ranks_[dial.from].frozen || random_.one_in(2)) return false;
  detail::node& caller = node(dial.from);
  if (dial.answered) {
    if (resets_to_come_ > 0 && random_.one_in(4)) {
      std::exchange(dial.answered, nullptr)->abandon();
      return false;
    }
    caller.install(id, std::move(dial.answered), {}, true, generation);
  } else if (ranks_[dial.from].cut_off || ranks_[id.peer].cut_off) {
    if (now_ < dial.gives_up) return false;
    caller.redial_failed(id, generation, {errc::unreachable, "nothing answers"});
  } else if (!ranks_[id.peer].node || node(id.peer).state() == detail::node::phase::closed) {
    caller.redial_failed(id, generation, {errc::connection_refused, "refused"});
  } else if (ranks_[id.peer].frozen) {
    return false;
  } else if (node(id.peer).fault()) {
    caller.abort(*node(id.peer).fault());
  } else {
    auto [near, far] = lay_cable(dial.from, id);
    node(id.peer).install({dial.from, id.lane}, std::move(far), {}, true, generation);
    dial.answered = std::move(near);
    idle_steps_ = 0;
    return false;
  }
  return true;
}

// New connections are the likeliest, so that mending is broken into as well.
void simulated_job::reset_any_connection() {
  std::erase_if(cables_, [](const laid_cable& each) { return each.wire.use_count() == 1; });
  if (cables_.empty()) return;
  --resets_to_come_;
  (random_.one_in(3) ? cables_.back() : cables_[random_.below(cables_.size())]).wire->reset();
  idle_steps_ = 0;
}

// False while the call goes unanswered.
bool simulated_job::try_dial(int rank, link_id id) {
  if (!ranks_[rank].node || node(rank).is_over() || node(rank).links().find(id) != nullptr) return true;
  if (ranks_[rank].frozen || ranks_[rank].cut_off || ranks_[id.peer].cut_off) return false;
  if (!ranks_[id.peer].node || node(id.peer).state() == detail::node::phase::closed) {
    node(rank).could_not_open(id, {errc::connection_refused, "refused"}, now_, id.lane != lane::control);
    return true;
  }
  if (ranks_[id.peer].frozen || node(id.peer).is_over() || random_.one_in(2)) return false;
  if (node(id.peer).links().find({rank, id.lane}) == nullptr || !first_generation_) connect(rank, id, true);
  return true;
}

simulated_job::call& simulated_job::start(int rank, request what) {
  call& added = ranks_[rank].calls.emplace_back();
  added.started = now_;
  added.deadline =
      what.options.deadline.value_or(now_ + (what.verb == verb::close ? std::chrono::seconds(2) : timeout));
  added.has_own_deadline = what.options.deadline.has_value();
  ++ranks_[rank].outstanding;
  if (node(rank).device() && what.verb <= verb::all_to_all_v && !what.options.key && random_.one_in(2)) {
    interpret(what, rank, size(), added);
    added.where = memory::device;
    node(rank).submit(added);
  } else if (node(rank).try_straight(what, [&](int) { return !random_.one_in(3); })) {
    ++straight_runs_;
    ++added.completions;
    --ranks_[rank].outstanding;
  } else {
    node(rank).submit(what, added);
  }
  collect(rank);
  idle_steps_ = 0;
  return added;
}

void simulated_job::cancel(int rank, call& made) {
  if (made.completions == 0) node(rank).cancel(made, errc::cancelled, "cancelled");
  collect(rank);
  idle_steps_ = 0;
}

void simulated_job::kill(int rank) {
  for (const laid_cable& each : cables_) each.wire->is_muted = true;
  ranks_[rank].node.reset();
  for (const laid_cable& each : cables_) each.wire->is_muted = false;
  idle_steps_ = 0;
}

void simulated_job::cut_off(int rank, time_point until) {
  ranks_[rank].cut_off = true;
  ranks_[rank].heals = until;
  for (laid_cable& each : cables_) {
    if (each.from != rank && each.to.peer != rank) continue;
    each.wire->cut = true;
    if (each.to.lane == lane::control && !first_generation_)
      each.times_out = std::min(each.times_out, now_ + unreachable_timeout);
  }
}

// Does for a node what its session would.
bool simulated_job::collect(int rank) {
  const bool any = node(rank).links().needs_attention() || node(rank).has_finished_any();
  node(rank).links().take_removed();
  if (node(rank).is_over()) node(rank).free_memory();
  for (const link_id id : node(rank).links().take_wanted()) dialling_.emplace_back(rank, id);
  for (const redial& wish : node(rank).links().take_redials())
    redialling_.push_back({rank, wish, now_ + wish.patience});
  while (operation* const op = node(rank).take_finished()) {
    ++static_cast<call*>(op)->completions;
    if (op->is_ordered() && !op->outcome) {
      if (op->number < ranks_[rank].completed_until) throw std::logic_error("collectives completed out of order");
      ranks_[rank].completed_until = op->number + 1;
    }
    --ranks_[rank].outstanding;
  }
  return any;
}

void simulated_job::step() {
  const int rank = static_cast<int>(random_.below(size()));
  bool moved =
      std::erase_if(dialling_, [&](const auto& dial) { return dial.first == rank && try_dial(rank, dial.second); }) > 0;
  moved |= redialling_.remove_if([&](pending_redial& dial) { return dial.from == rank && try_redial(dial); }) > 0;
  if (resets_to_come_ > 0 && random_.one_in(12 * size())) reset_any_connection();
  if (is_running(rank)) {
    moved |= node(rank).poll(now_);
    // Control traffic is rare, and looking for it is slow.
    if (node(rank).alarm() <= now_ || random_.one_in(idle_steps_ > 2 * size() ? 2 : 32)) node(rank).attend(now_);
    moved |= collect(rank);
  }
  idle_steps_ = moved ? 0 : idle_steps_ + 1;
  // Long enough that whatever is merely hesitating has had its turn.
  if (idle_steps_ > 100 * size()) jump();
}

void simulated_job::jump() {
  time_point next = pause_at_;
  for (int rank = 0; rank < size(); ++rank) {
    if (is_running(rank)) next = std::min(next, node(rank).alarm());
    next = std::min(next, ranks_[rank].heals);
  }
  for (const pending_redial& dial : redialling_) {
    if (dial.gives_up > now_) next = std::min(next, dial.gives_up);
  }
  for (const laid_cable& each : cables_) {
    if (!each.wire->timed_out) next = std::min(next, each.times_out);
  }
  now_ = std::max(now_, next == never ? now_ + timeout : next);
  for (simulated_rank& each : ranks_) {
    if (each.heals > now_) continue;
    each.cut_off = false;
    each.heals = never;
  }
  for (const laid_cable& each : cables_) {
    each.wire->timed_out = each.times_out <= now_;
    each.wire->cut = ranks_[each.from].cut_off || ranks_[each.to.peer].cut_off;
  }
  idle_steps_ = 0;
}

void simulated_job::run() {
  const time_point hung_at = now_ + (3 * timeout);
  for (int rank = 0; rank < size(); ++rank) {
    while (is_running(rank) && ranks_[rank].outstanding > 0) {
      if (now_ > hung_at) throw std::logic_error(fmt::format("rank {} hangs", rank));
      step();
    }
  }
}

void simulated_job::run_for(clock::duration time) {
  for (pause_at_ = now_ + time; now_ < pause_at_;) step();
  pause_at_ = never;
}

}  // namespace rondo::test
