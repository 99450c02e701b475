#include "net/ib/rail_choice.hpp"

#include "runtime/errors/raise.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

namespace rondo::detail {
namespace {

using port_list = std::span<const port_address>;

bool share_subnet(const port_address& one, const port_address& other) {
  if (one.prefix_length == 0 || one.prefix_length != other.prefix_length) return false;
  const auto [left, right] = std::ranges::mismatch(one.gid, other.gid);
  return left == one.gid.end() ||
         (8 * (left - one.gid.begin())) + std::countl_zero(static_cast<std::uint8_t>(*left ^ *right)) >=
             one.prefix_length;
}

// The pairs of each class of ports. The best class comes first, and within each, the pairs most likely to be a rail.
auto pairs_by_class(port_list own, port_list peer, const path_memory& known, time_point since, time_point now) {
  std::map<std::tuple<bool, std::uint64_t, bool>, std::vector<port_pair>, std::greater<>> classes;
  for (std::size_t here = 0; here < own.size(); ++here) {
    // A port whose trials with this host have begun keeps its class, so that they are finished.
    const auto is_tried = [&](const port_address& each) {
      return known.recall(own[here], each, since, now).has_value();
    };
    const bool is_promising = !known.is_dead_end(own[here]) || std::ranges::any_of(peer, is_tried);
    for (std::size_t there = 0; there < peer.size(); ++there) {
      if (own[here].is_roce != peer[there].is_roce) continue;
      const std::uint64_t rate = std::min(own[here].bits_per_second, peer[there].bits_per_second);
      classes[{is_promising, rate, !own[here].is_roce}].push_back(
          {static_cast<std::uint16_t>(here), static_cast<std::uint16_t>(there)});
    }
  }
  for (auto& [merit, pairs] : classes) {
    std::ranges::stable_sort(pairs, std::greater(), [&](port_pair pair) {
      const port_address& here = own[pair.own];
      const port_address& there = peer[pair.peer];
      return std::tuple(share_subnet(here, there), here.adapter == there.adapter && here.number == there.number,
                        here.bits_per_second == there.bits_per_second);
    });
  }
  return classes;
}

bool shares_port(port_pair pair, std::span<const port_pair> others) {
  return std::ranges::any_of(others, [&](port_pair each) { return each.own == pair.own || each.peer == pair.peer; });
}

// Keeps each pair whose ports no earlier one has taken.
std::vector<port_pair> without_shared_ports(std::span<const port_pair> pairs) {
  std::vector<port_pair> kept;
  for (const port_pair pair : pairs) {
    if (!shares_port(pair, kept)) kept.push_back(pair);
  }
  return kept;
}

rail_choice trial_of(std::vector<port_pair> pairs) {
  pairs.resize(std::min(pairs.size(), most_trials_at_once));
  return {true, std::move(pairs)};
}

// One miss may be chance, so a second trial follows at once. Later ones come after 1 minute, then 4, and so on.
bool deserves_another_trial(const path_memory::outcome& last, time_point now) {
  return last.failures == 1 || now - last.when > std::chrono::minutes(1U << (2 * std::min(last.failures - 2, 5)));
}

std::vector<port_pair> share_of(std::vector<port_pair> rails, local_position position) {
  std::ranges::sort(rails, {}, &port_pair::own);
  std::vector<port_pair> share;
  for (std::size_t index = position.rank % rails.size(); index < rails.size() && share.size() < most_rails;
       index += position.size) {
    share.push_back(rails[index]);
  }
  return share;
}

}  // namespace

rail_choice choose_rails(port_list own, port_list peer, local_position position, const path_memory& known,
                         time_point since, time_point now) {
  const auto last_of = [&](port_pair pair) { return known.recall(own[pair.own], peer[pair.peer], since, now); };
  std::vector<std::pair<port_pair, path_memory::outcome>> failed;
  for (const auto& [merit, all] : pairs_by_class(own, peer, known, since, now)) {
    const std::vector<port_pair> likely = without_shared_ports(all);
    std::vector<port_pair> rails;
    for (const std::vector<port_pair>* const pairs : {&likely, &all}) {
      std::vector<port_pair> untried;
      for (const port_pair pair : *pairs) {
        if (shares_port(pair, rails)) continue;
        // A trial across subnets may block for seconds, which one more rail is not worth.
        const bool crosses_subnets = own[pair.own].prefix_length != 0 && !share_subnet(own[pair.own], peer[pair.peer]);
        if (pairs == &all && !rails.empty() && crosses_subnets) continue;
        const std::optional<path_memory::outcome> last = last_of(pair);
        if (!last) {
          untried.push_back(pair);
        } else if (!last->trouble) {
          rails.push_back(pair);
        } else if (pairs == &likely) {
          failed.emplace_back(pair, *last);
        }
      }
      if (!untried.empty()) return trial_of(std::move(untried));
    }
    if (!rails.empty()) return {false, share_of(std::move(rails), position)};
  }
  if (failed.empty()) raise(errc::rdma_failed, "one end has only InfiniBand, and the other only RoCE");

  constexpr std::size_t most_reasons = 3;
  std::vector<std::string> reasons;
  std::vector<port_pair> second_chances;
  for (const auto& [pair, last] : failed) {
    if (deserves_another_trial(last, now)) second_chances.push_back(pair);
    if (reasons.size() < most_reasons) reasons.push_back(last.trouble.value_or(failure()).message);
  }
  if (!second_chances.empty()) return trial_of(std::move(second_chances));
  raise(errc::rdma_failed, "no pair of ports works ({})", fmt::join(reasons, "; "));
}

}  // namespace rondo::detail
