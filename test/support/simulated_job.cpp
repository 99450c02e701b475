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

simulated_job::simulated_job(dice& random, const topology& layout, plan_settings planning, bool with_devices)
    : random_(random), ranks_(layout.size()) {
  std::vector<std::string> hosts(size());
  for (int rank = 0; rank < size(); ++rank) hosts[rank] = fmt::format("host{}", rank);
  cluster job{layout};
  if (!job.is_one_host()) job.network = network_for(layout, planning);
  options logging;
  logging.log_sink = [kept = warnings_](log_level, std::string_view text) { kept->emplace_back(text); };
  for (int rank = 0; rank < size(); ++rank) {
    ranks_[rank].node = std::make_unique<detail::node>(node_setup{rank, hosts, job, planning, logger(logging)});
    if (with_devices) node(rank).set_device(make_simulated_device(random));
    for (const int peer : control_neighbours(rank, size())) {
      if (peer < rank) connect(rank, {peer, lane::control}, false);
    }
  }
}

void simulated_job::connect(int rank, link_id id, bool mends) {
  memory_link_pair pair = make_memory_links(random_, id.lane);
  node(rank).install(id, std::move(pair.ends[0]), {}, mends);
  node(id.peer).install({rank, id.lane}, std::move(pair.ends[1]), {}, mends);
  cables_.push_back({rank, id, pair.wire});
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
  connect(rank, id, true);
  return true;
}

simulated_job::call& simulated_job::start(int rank, request what) {
  call& added = ranks_[rank].calls.emplace_back();
  added.started = now_;
  added.deadline =
      what.options.deadline.value_or(now_ + (what.verb == verb::close ? std::chrono::seconds(2) : timeout));
  ++ranks_[rank].outstanding;
  if (node(rank).device() && what.verb <= verb::all_to_all_v && random_.one_in(2)) {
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

void simulated_job::kill(int rank) {
  ranks_[rank].node.reset();
  idle_steps_ = 0;
}

void simulated_job::cut_off(int rank) {
  ranks_[rank].cut_off = true;
  for (laid_cable& each : cables_) {
    if (each.from != rank && each.to.peer != rank) continue;
    each.wire->cut = true;
    if (each.to.lane == lane::control) each.times_out = std::min(each.times_out, now_ + unreachable_timeout);
  }
}

// Does for a node what its session would.
bool simulated_job::collect(int rank) {
  const bool any = node(rank).links().needs_attention() || node(rank).has_finished_any();
  node(rank).links().take_removed();
  for (const link_id id : node(rank).links().take_wanted()) dialling_.emplace_back(rank, id);
  while (operation* const op = node(rank).take_finished()) {
    ++static_cast<call*>(op)->completions;
    if (op->type == operation_type::collective && !op->outcome) {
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
  }
  for (const laid_cable& each : cables_) {
    if (!each.wire->timed_out) next = std::min(next, each.times_out);
  }
  now_ = std::max(now_, next == never ? now_ + timeout : next);
  for (const laid_cable& each : cables_) each.wire->timed_out = each.times_out <= now_;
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
