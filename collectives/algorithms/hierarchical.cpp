// Hierarchical. The data is cut into segments, and each segment has a tree of its own: one over the sites, one over the
// hosts of each site, and one over the ranks of each host. A broadcast or an all-gather spreads a segment along its
// trees, a reduce or a reduce-scatter sums it along them the other way, and an all-reduce does both. So a segment
// enters or leaves each site and each host once, however uneven they are.
//
// For each segment, one rank is its host's gateway to other hosts, and one host its site's gateway to other sites.
// Segments take turns at that, so that all ranks, and with them all cards, share the crossing.

#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/hierarchy.hpp"

#include <algorithm>
#include <array>
#include <optional>

namespace rondo::detail {
namespace {

struct segment {
  slice part;
  /// Modulo their number, the gateway among a host's ranks, and that among a site's hosts.
  std::size_t rank_turn = 0;
  std::size_t host_turn = 0;
  /// The site at which its trees begin.
  std::size_t first_site = 0;
  /// The rank that has the data, or that gets the sum. An all-reduce has none.
  std::optional<int> owner;
};

/// The order in which a segment spreads. Sums go through the stages backwards.
enum class stage : std::uint8_t { owners_host, owners_site, sites, other_site, other_host };
constexpr std::array all_stages{stage::owners_host, stage::owners_site, stage::sites, stage::other_site,
                                stage::other_host};

/// This rank's place in one of a segment's trees.
struct branch {
  int depth = 0;
  std::optional<int> parent;
  /// Each with the number of ranks whose data comes through it.
  std::vector<operand> children;
};

/// The sites, a site's hosts or a host's ranks: each as the rank that acts for it, and the ranks that it stands for.
using group = std::vector<operand>;

/// One rank's view of the trees.
class trees {
 public:
  trees(const hierarchy& shape, const topology& layout, int rank) : shape_(shape), layout_(layout), rank_(rank) {}

  std::size_t site_of(int rank) const {
    if (layout_.sites().size() > 1) return layout_.site_number_of(rank);
    return &layout_.host_of(rank) - layout_.hosts().data();
  }

  hierarchy::level level_of(stage at) const {
    if (at == stage::sites) return shape_.between_sites;
    if (at == stage::owners_site || at == stage::other_site) return shape_.within_site;
    return {layout_.most_on_a_host(), layout_.most_on_a_host()};
  }

  group sites_for(const segment& piece) const {
    group members;
    for (const topology::site& each : shape_.sites)
      members.push_back(
          {gateway(each[piece.host_turn % each.size()], piece), static_cast<std::uint32_t>(ranks_at(each))});
    return members;
  }

  /// Empty if this rank has no part in that stage.
  std::optional<branch> branch_in(stage at, const segment& piece) const {
    const topology::host& home = layout_.host_of(rank_);
    const topology::site& own_site = shape_.sites[site_of(rank_)];
    const bool is_on_host = at == stage::owners_host || at == stage::other_host;
    if (!is_on_host && gateway(home, piece) != peer(rank_)) return std::nullopt;
    if (at == stage::sites) {
      if (own_site[piece.host_turn % own_site.size()].front() != home.front()) return std::nullopt;
      return place_in(sites_for(piece), piece.first_site, level_of(at));
    }

    const bool has_owner =
        piece.owner && (is_on_host ? layout_.share_a_host(*piece.owner, rank_) : piece.first_site == site_of(rank_));
    if (has_owner != (at < stage::sites)) return std::nullopt;
    group members;
    if (is_on_host) {
      for (const int each : home) members.push_back({peer(each)});
    } else {
      for (const topology::host& each : own_site)
        members.push_back({gateway(each, piece), static_cast<std::uint32_t>(each.size())});
    }
    const std::size_t way_out = (is_on_host ? piece.rank_turn : piece.host_turn) % members.size();
    if (!has_owner) return place_in(members, way_out, level_of(at));

    // The owner's group is the root of all, so the rest of the job hangs from its gateway.
    members[way_out].weight += layout_.size() - (is_on_host ? static_cast<int>(home.size()) : ranks_at(own_site));
    const location first = is_on_host ? peer(*piece.owner) : gateway(layout_.host_of(*piece.owner), piece);
    return place_in(members, std::ranges::find(members, first, &operand::from) - members.begin(), level_of(at));
  }

 private:
  static location gateway(const topology::host& ranks, const segment& piece) {
    return peer(ranks[piece.rank_turn % ranks.size()]);
  }

  // The members are numbered as in a heap, beginning with the one at `first`.
  branch place_in(group members, std::size_t first, const hierarchy::level& shape) const {
    std::ranges::rotate(members, members.begin() + static_cast<std::ptrdiff_t>(first));
    const std::size_t own = std::ranges::find(members, peer(rank_), &operand::from) - members.begin();
    const std::size_t fan_out = shape.fan_out;
    branch found{shape.depth_of(static_cast<int>(own))};
    if (own > 0) found.parent = members[(own - 1) / fan_out].from.rank();
    for (std::size_t at = members.size() - 1; at > own; --at) {
      const std::size_t parent = (at - 1) / fan_out;
      members[parent].weight += members[at].weight;
      if (parent == own) found.children.insert(found.children.begin(), members[at]);
    }
    return found;
  }

  const hierarchy& shape_;
  const topology& layout_;
  int rank_;
};

class hierarchical_plan {
 public:
  explicit hierarchical_plan(plan_builder& builder)
      : builder_(builder),
        kind_(builder.problem().kind),
        shape_(kind_, total(), builder.topology(), builder.pacing()),
        trees_(shape_, builder.topology(), builder.rank()) {}

  void write() {
    has_blocks() ? cut_into_blocks() : cut_into_shares();
    for (const segment& piece : segments_) {
      const location input = builder_.input(kind_ == collective::all_gather ? 0 : piece.part.offset);
      data_.push_back({input});
      if (!reduces(kind_) && piece.owner == builder_.rank()) builder_.copy(output_of(piece), input, piece.part);
    }
    builder_.widen_window(std::max(lag_of(stage::sites), lag_of(stage::owners_site)));
    for (auto at = all_stages.rbegin(); reduces(kind_) && at != all_stages.rend(); ++at) {
      run_stage(*at,
                *at == stage::sites && shape_.swaps_sums ? &hierarchical_plan::swap_sums : &hierarchical_plan::sum);
    }
    if (reduces(kind_) && kind_ != collective::all_reduce) return;
    for (const stage at : all_stages) {
      if (at != stage::sites || !shape_.swaps_sums) run_stage(at, &hierarchical_plan::spread);
    }
  }

 private:
  /// A step, and the hop of its stage that it belongs to. Both ends of a link order their messages by that.
  struct timed_step {
    int hop;
    location to;
    std::vector<operand> operands;
    slice what;
  };
  using timed_steps = std::vector<timed_step>;

  bool has_blocks() const { return kind_ == collective::all_gather || kind_ == collective::reduce_scatter; }
  std::uint64_t total() const {
    const slice last = builder_.block_of(builder_.size() - 1);
    return has_blocks() ? last.offset + last.extent : builder_.problem().count;
  }
  location output_of(const segment& piece) const {
    return builder_.output(kind_ == collective::reduce_scatter ? 0 : piece.part.offset);
  }

  // In a chain each hop waits for the one before, so a hop must move enough to keep its path busy meanwhile.
  std::uint64_t chunks_in_a_segment() const {
    std::uint64_t in_flight = 0;
    for (const hierarchy::level& each : {shape_.between_sites, shape_.within_site}) {
      if (each.is_chain() && !has_root(kind_)) in_flight = std::max(in_flight, each.in_flight);
    }
    // A reduce-scatter holds a segment for every host at once.
    const std::size_t hosts = builder_.topology().hosts().size();
    if (kind_ == collective::reduce_scatter && hosts > 4) in_flight = in_flight * 4 / hosts;
    return std::max(divide_up(in_flight, builder_.topology().fewest_on_a_host() * builder_.pacing().chunk), 1UL);
  }

  void cut_into_blocks() {
    builder_.rounds_over_blocks(chunks_in_a_segment(), 2);
    const std::vector<topology::host>& hosts = builder_.topology().hosts();
    for (std::size_t host = 0; host < hosts.size(); ++host) {
      for (const int owner : hosts[host])
        segments_.push_back({builder_.block_of(owner), segments_.size(), host, trees_.site_of(owner), owner});
    }
  }

  void cut_into_shares() {
    const std::size_t ranks = shape_.is_small ? 1 : builder_.topology().most_on_a_host();
    const std::size_t hosts = shape_.is_small ? 1 : shape_.within_site.members;
    const std::size_t sites = shape_.is_small || has_root(kind_) || shape_.swaps_sums ? 1 : shape_.sites.size();
    const std::size_t count = ranks * hosts * sites;
    const slice all = builder_.rounds_over_runs(count * chunks_in_a_segment(), 2);
    for (std::size_t i = 0; i < count; ++i) {
      segment& added =
          segments_.emplace_back(segment{all.part(i, count), i % ranks, i / ranks % hosts, i / ranks / hosts});
      if (!has_root(kind_)) continue;
      added.owner = builder_.problem().root;
      added.first_site = trees_.site_of(*added.owner);
    }
  }

  // By how many rounds the next stage trails this one: those that its path holds.
  std::uint64_t lag_of(stage at) const {
    const hierarchy::level shape = trees_.level_of(at);
    if (shape.members == 1) return 0;
    std::uint64_t round = 1;
    for (const segment& piece : segments_) round += piece.part.length;
    // A site's hosts queue behind each other on its path, and in a swap the far site waits for the last of them.
    const bool is_queued = at == stage::sites && shape_.swaps_sums && shape_.within_site.members > 1;
    return 1 + (std::min(shape.in_flight * (is_queued ? 2 : 1), total()) / round);
  }

  void run_stage(stage at, void (hierarchical_plan::*add_steps)(std::size_t, const branch&, timed_steps&)) {
    if (at < stage::sites && kind_ == collective::all_reduce) return;
    timed_steps steps;
    for (std::size_t number = 0; number < segments_.size(); ++number) {
      if (const std::optional<branch> place = trees_.branch_in(at, segments_[number]))
        (this->*add_steps)(number, *place, steps);
    }
    std::ranges::stable_sort(steps, {}, &timed_step::hop);
    // A sum that is swapped is overwritten by a step that the peer's own step waits for.
    const bool lends = add_steps != &hierarchical_plan::swap_sums;
    for (const timed_step& each : steps) {
      if (!each.to.is_peer()) {
        builder_.reduce(each.to, each.operands, each.what);
      } else if (lends) {
        builder_.send(each.operands[0].from, each.to.rank(), each.what);
      } else {
        builder_.send_copy(each.operands[0].from, each.to.rank(), each.what);
      }
    }
    builder_.set_delay(delay_ += lag_of(at));
  }

  void sum(std::size_t number, const branch& place, timed_steps& steps) {
    const segment& piece = segments_[number];
    operand& own = data_[number];
    if (!place.children.empty()) {
      std::vector<operand> operands{own};
      operands.insert(operands.end(), place.children.begin(), place.children.end());
      if (!piece.owner || piece.owner == builder_.rank()) {
        own.from = output_of(piece);
      } else if (own.weight == 1) {
        own.from = builder_.scratch(piece.part.length);
      }
      for (const operand& child : place.children) own.weight += child.weight;
      steps.push_back({-place.depth - 1, own.from, std::move(operands), piece.part});
    }
    if (place.parent) steps.push_back({-place.depth, peer(*place.parent), {own}, piece.part});
  }

  void swap_sums(std::size_t number, const branch& /*place*/, timed_steps& steps) {
    const segment& piece = segments_[number];
    group sums = trees_.sites_for(piece);
    for (operand& each : sums) {
      if (each.from == peer(builder_.rank())) {
        each = data_[number];
      } else {
        steps.push_back({0, each.from, {data_[number]}, piece.part});
      }
    }
    data_[number].from = output_of(piece);
    steps.push_back({1, data_[number].from, std::move(sums), piece.part});
  }

  void spread(std::size_t number, const branch& place, timed_steps& steps) {
    const segment& piece = segments_[number];
    operand& own = data_[number];
    if (place.parent) {
      own.from = output_of(piece);
      steps.push_back({place.depth, own.from, {{peer(*place.parent)}}, piece.part});
    }
    for (const operand& child : place.children) steps.push_back({place.depth + 1, child.from, {own}, piece.part});
  }

  plan_builder& builder_;
  collective kind_;
  hierarchy shape_;
  trees trees_;
  std::vector<segment> segments_;
  /// For each segment, where this rank has it or its sum so far.
  std::vector<operand> data_;
  std::uint64_t delay_ = 0;
};

}  // namespace

void plan_hierarchical(plan_builder& builder) { hierarchical_plan(builder).write(); }

}  // namespace rondo::detail
