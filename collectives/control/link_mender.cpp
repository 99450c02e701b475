#include "collectives/control/link_mender.hpp"

#include "runtime/errors/raise.hpp"
#include "runtime/settings/units.hpp"

namespace rondo::detail {
namespace {

using namespace std::chrono_literals;

// A living rank says goodbye before it ends a connection, so after an end without one, a silent host means a death.
constexpr clock::duration patience_after_orderly_end = 2s;
constexpr int fewest_futile_carriers = 3;

std::string_view kind_of_link(link_id id) { return id.lane == lane::control ? "control" : "data"; }

}  // namespace

link_mender::link_mender(setup given, link_table& links, const verdicts& wording, statistics& counts, logger log)
    : setup_(std::move(given)), links_(links), verdicts_(wording), counts_(counts), log_(std::move(log)) {}

std::unique_ptr<link> link_mender::adopt(link_id id, std::unique_ptr<link> carrier, std::uint32_t generation) {
  if (!memory_) {
    memory_ = std::make_shared<std::pmr::unsynchronized_pool_resource>(
        std::pmr::pool_options{.max_blocks_per_chunk = 4, .largest_required_pool_block = max_message_size});
  }
  auto made = std::make_unique<resumable_link>(std::move(carrier), generation,
                                               resumable_link::setup{setup_.window, memory_, setup_.on_break});
  watches_[id] = {made.get()};
  return made;
}

link_mender::watch* link_mender::find(link_id id) {
  const auto found = watches_.find(id);
  return found == watches_.end() || links_.find(id) == nullptr ? nullptr : &found->second;
}

bool link_mender::resume(link_id id, std::unique_ptr<link> carrier, std::uint32_t generation) {
  watch* const each = find(id);
  // The peer may have closed since it dialled, and then sends nothing again.
  if (each != nullptr) each->link->set_input_aside();
  if (each == nullptr || each->link->is_over()) {
    resumable_link::turn_down(*carrier);
    return false;
  }
  if (generation <= each->link->generation()) {
    carrier->abandon();
    return false;
  }
  if (const std::optional<failure>& broken = each->link->breakage()) each->trouble = broken->message;
  const std::string change =
      carrier->kind() == each->link->kind() ? "" : fmt::format(", now over {}", to_string(carrier->kind()));
  log_.warn("mended the {} link to {}{}: {}", kind_of_link(id), verdicts_.name(id.peer), change,
            each->trouble.empty() ? "it has a new connection" : each->trouble);
  links_.dispose_of(each->link->resume(std::move(carrier), generation));
  counts_.with(id.peer).links_mended += 1;
  if (carries_data(id.lane)) counts_.follow_gauges(id, each->link->gauges());
  if (each->dialling <= generation) each->dialling = 0;
  each->trouble.clear();
  each->redial_at = each->tried_since = never;
  return true;
}

void link_mender::add_stream(link_id id, std::uint32_t generation, int number, byte_stream connection) {
  const watch* const each = find(id);
  if (each != nullptr && each->link->generation() == generation && !each->link->breakage())
    each->link->carrier().add_stream(number, std::move(connection));
}

void link_mender::renew(link_id id) {
  if (watch* const each = find(id); each != nullptr && each->dialling == 0 && !each->link->is_over()) dial(id, *each);
}

void link_mender::redial_failed(link_id id, std::uint32_t generation, const failure& cause) {
  watch* const each = find(id);
  if (each == nullptr || each->dialling != generation) return;
  each->dialling = 0;
  // The trouble that it was dialled for is over, and any later one gets a dial of its own.
  if (each->trouble.empty() || each->redial_at != never) return;
  const std::string story = fmt::format("{}, and then {}", each->trouble, cause.message);
  if (cause.code == errc::limit_reached) return give_up(id, *each, cause);
  if (cause.code == errc::rank_left) return give_up(id, *each, {errc::rank_died, story});
  if (cause.code == errc::rdma_failed) return give_up(id, *each, {cause.code, story});
  if (each->has_ended_in_order) return give_up(id, *each, {errc::connection_ended, story});
  give_up(id, *each, {cause.code == errc::connection_refused ? errc::rank_died : errc::unreachable, story});
}

void link_mender::give_up(link_id id, watch& each, failure why) {
  log_.debug("giving up the {} link to rank {}: {}", kind_of_link(id), id.peer, why.message);
  const bool is_needed = !each.link->is_over() && (!is_closing_ || each.link->owes_messages());
  const bool lacks_path = why.code == errc::unreachable || why.code == errc::rdma_failed;
  if (lacks_path && carries_data(id.lane) && is_needed) faults_.push_back({id.peer, why});
  each.link->give_up(std::move(why));
}

time_point link_mender::review(time_point now) {
  std::erase_if(watches_, [&](const auto& entry) { return links_.find(entry.first) == nullptr; });
  if (watches_.empty()) return never;
  const bool checks_health = now >= next_check_;
  if (checks_health) next_check_ = now + setup_.limits.check_every;
  time_point next = next_check_;
  for (auto& [id, each] : watches_) next = std::min(next, review(id, each, now, checks_health));
  return next;
}

time_point link_mender::review(link_id id, watch& each, time_point now, bool checks_health) {
  resumable_link& watched = *each.link;
  each.tried_since = std::min(each.tried_since, now);
  if (watched.has_work() && watched.work()) each.last_worked = now;
  if (!watched.is_over() && (checks_health || (watched.breakage() && each.trouble.empty()))) {
    const link_health health = watched.check_health(now, setup_.limits.stuck / 2);
    each.silence = health.silence;
    if (!watched.breakage() && health.silence < setup_.limits.stuck) {
      each.trouble.clear();
      each.has_ended_in_order = false;
      each.redial_at = never;
    } else if (each.trouble.empty() && !watched.is_over()) {
      note_trouble(id, each, health, now);
    }
  }
  if (watched.is_over()) return never;
  if (now >= each.redial_at && each.dialling == 0) dial(id, each);
  const time_point next = each.dialling == 0 ? each.redial_at : never;
  // Nothing watches the descriptors of a link whose user is idle, so it is polled: less often, the longer it is stuck.
  if (!watched.has_work()) return next;
  return std::min(next, now + std::max<clock::duration>((now - each.last_worked) / 4, 1ms));
}

void link_mender::note_trouble(link_id id, watch& each, link_health health, time_point now) {
  const outage_limits& limits = setup_.limits;
  const std::optional<failure>& broken = each.link->breakage();
  each.trouble = broken ? broken->message : "nothing was heard for " + format_duration(health.silence);
  if (broken && each.link->is_beyond_mending()) return give_up(id, each, *broken);
  each.has_ended_in_order = health.end == link_health::ending::orderly;
  if (time_point& quiet_until = quiet_until_[id.peer]; !broken && now >= quiet_until) {
    log_.warn("{} has been silent for {} on a {} link; it is being dialled again, and after {} it is unreachable",
              verdicts_.name(id.peer), format_duration(health.silence), kind_of_link(id),
              format_duration(limits.give_up));
    quiet_until = now + limits.stuck;
  }
  plan_redial(id, each, now);
}

// New carriers may open and yet carry nothing. Then they are dialled ever more slowly, and in the end not at all.
void link_mender::plan_redial(link_id id, watch& each, time_point now) {
  const outage_limits& limits = setup_.limits;
  const clock::duration lasted = now - each.tried_since;
  futile_carriers& futile = each.futile;
  if (futile.progress != each.link->progress() || lasted > limits.give_up) futile = {.progress = each.link->progress()};
  const clock::duration pause = each.link->breakage() ? std::min(futile.time_lost / 4, limits.dial) : 0s;
  futile.time_lost += pause + std::clamp<clock::duration>(lasted, 1ms, limits.stuck + limits.check_every);
  const bool has_time_for_another = futile.time_lost + (limits.stuck * 3 / 2) < limits.give_up;
  if (++futile.count < fewest_futile_carriers || has_time_for_another) {
    each.redial_at = now + pause;
    return;
  }
  give_up(id, each,
          make_failure(errc::unreachable,
                       "for {}, new connections have opened but carried no data ({}); large packets may be getting "
                       "lost, as with a wrong MTU",
                       format_duration(futile.time_lost), each.trouble));
}

void link_mender::dial(link_id id, watch& each) {
  const std::uint32_t parity = setup_.rank > id.peer ? 1 : 0;
  each.proposed = std::max(each.proposed, each.link->generation()) + 1;
  if (each.proposed % 2 != parity) ++each.proposed;
  each.dialling = each.proposed;
  each.redial_at = never;
  // If this rank was too busy to look, the silence may be long already.
  const clock::duration left = std::max(setup_.limits.give_up - each.silence, setup_.limits.dial);
  links_.ask_for({id, each.dialling, each.has_ended_in_order ? std::min(left, patience_after_orderly_end) : left,
                  each.trouble.empty()});
}

bool link_mender::is_dialling_for_data() const {
  return std::ranges::any_of(watches_, [&](const auto& entry) {
    const auto& [id, each] = entry;
    return carries_data(id.lane) && each.dialling != 0 && links_.find(id) != nullptr && !each.link->is_over();
  });
}

bool link_mender::is_delivered() const {
  return std::ranges::all_of(watches_, [&](const auto& entry) {
    return links_.find(entry.first) == nullptr || entry.second.link->is_delivered();
  });
}

}  // namespace rondo::detail
