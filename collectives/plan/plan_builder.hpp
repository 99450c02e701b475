#pragma once

#include "collectives/plan/plan.hpp"
#include "collectives/plan/problem.hpp"
#include "collectives/plan/topology.hpp"

namespace rondo::detail {

/// A run of elements as round 0 sees it. The fields mean what they do in `step`.
struct slice {
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
  std::uint64_t extent = 0;

  /// The elements from `first` to `last` of this round's run.
  slice cut(std::uint64_t first, std::uint64_t last) const {
    return {offset + first, last - first, extent - std::min(extent, first)};
  }
  /// One of `parts` nearly equal parts of this round's run.
  slice part(std::uint64_t index, std::uint64_t parts) const {
    return cut(length * index / parts, length * (index + 1) / parts);
  }
};

inline std::uint64_t divide_up(std::uint64_t total, std::uint64_t each) { return (total + each - 1) / each; }

/// How a plan must cut up its data and spread it over time, in elements.
struct pacing {
  /// The longest message between hosts, and the longest within one, which is no longer.
  std::uint64_t chunk;
  std::uint64_t local_chunk = chunk;
  /// How much must be under way at once to keep the longest path busy, and one within a site. 0 on one host.
  std::uint64_t in_flight = 0;
  std::uint64_t in_flight_within_site = in_flight;

  std::uint64_t chunks_in_flight() const { return divide_up(in_flight, chunk); }
};

inline location peer(int rank) { return {space::peer, static_cast<std::uint64_t>(rank)}; }

/// What an algorithm writes its plan with. It cuts steps into chunks, and folds aliased buffers into one.
class plan_builder {
 public:
  plan_builder(const detail::problem& shape, const detail::topology& layout, int rank, const detail::pacing& pace);

  const detail::problem& problem() const noexcept { return shape_; }
  const detail::topology& topology() const noexcept { return layout_; }
  const detail::pacing& pacing() const noexcept { return pace_; }
  int rank() const noexcept { return rank_; }
  int size() const noexcept { return layout_.size(); }

  // An algorithm first says how the rounds cover the buffers, in one of two ways.

  /// Each round takes the next `chunks` chunks of every block. Blocks must be equal or disjoint.
  void rounds_over_blocks(std::uint64_t chunks, std::uint64_t window);
  /// Each round takes the next run of the whole buffer, of at most `chunks` chunks, which may be cut up freely.
  slice rounds_over_runs(std::uint64_t chunks, std::uint64_t window);

  /// Lets that many more rounds be under way at once.
  void widen_window(std::uint64_t rounds) { plan_.window += rounds; }
  /// The steps that are added from now on run this many rounds late. It must not shrink.
  void set_delay(std::uint64_t rounds) { delay_ = static_cast<std::uint32_t>(rounds); }

  slice whole() const { return block(0, shape_.count); }
  /// One of `parts` nearly equal blocks of the whole buffer.
  slice share(int index, int parts) const;
  /// The block that belongs to `owner`, in a buffer that has one for each rank.
  slice block_of(int owner) const { return block(offsets_[owner], offsets_[owner + 1] - offsets_[owner]); }
  slice output_block_of(int owner) const {
    return block(output_offsets_[owner], output_offsets_[owner + 1] - output_offsets_[owner]);
  }

  location input(std::uint64_t offset = 0) const;
  location output(std::uint64_t offset = 0) const;
  /// Fresh scratch memory for `length` elements.
  location scratch(std::uint64_t length);

  void send(location from, int to, slice what) { add(peer(to), {{from}}, what, true); }
  /// For a send whose source is overwritten by a step that the peer's own step waits for.
  void send_copy(location from, int to, slice what) { add(peer(to), {{from}}, what, false); }
  void receive(location to, int from, slice what) { add(to, {{peer(from)}}, what, false); }
  void copy(location to, location from, slice what) { reduce(to, {{from}}, what); }
  void reduce(location to, const std::vector<operand>& operands, slice what);

  plan finish();

 private:
  slice block(std::uint64_t offset, std::uint64_t count) const {
    return {offset, std::min(count, plan_.stride), count};
  }
  std::uint64_t chunk_for(location to, const std::vector<operand>& operands) const;
  void add(location to, const std::vector<operand>& operands, slice what, bool lend);

  const detail::problem& shape_;
  const detail::topology& layout_;
  int rank_;
  detail::pacing pace_;
  std::uint32_t delay_ = 0;
  std::vector<std::uint64_t> offsets_;
  std::vector<std::uint64_t> output_offsets_;
  plan plan_;
};

}  // namespace rondo::detail
