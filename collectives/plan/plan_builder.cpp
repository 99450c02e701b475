#include "collectives/plan/plan_builder.hpp"

namespace rondo::detail {
namespace {

std::vector<std::uint64_t> block_offsets(const std::vector<std::uint64_t>& counts, std::uint64_t each, int ranks) {
  std::vector<std::uint64_t> offsets{0};
  for (int rank = 0; rank < ranks; ++rank) offsets.push_back(offsets.back() + (counts.empty() ? each : counts[rank]));
  return offsets;
}

bool output_is_a_block(collective kind) { return kind == collective::reduce_scatter || kind == collective::scatter; }
bool input_is_a_block(collective kind) { return kind == collective::all_gather || kind == collective::gather; }

location advanced(location start, std::uint64_t elements) {
  return start.is_peer() ? start : location{start.where, start.at + elements};
}

}  // namespace

plan_builder::plan_builder(const detail::problem& shape, const detail::topology& layout, int rank,
                           const detail::pacing& pace)
    : shape_(shape),
      layout_(layout),
      rank_(rank),
      pace_(pace),
      offsets_(block_offsets(shape.counts, shape.count, layout.size())),
      output_offsets_(block_offsets(shape.output_counts, shape.count, layout.size())) {}

void plan_builder::rounds_over_blocks(std::uint64_t chunks, std::uint64_t window) {
  plan_.stride = chunks * pace_.chunk;
  plan_.window = window;
}

slice plan_builder::rounds_over_runs(std::uint64_t chunks, std::uint64_t window) {
  // Equal runs, since the ranks that own the end of a short last one would idle.
  const std::uint64_t count = std::max<std::uint64_t>(shape_.count, 1);
  plan_.stride = divide_up(count, divide_up(count, chunks * pace_.chunk));
  plan_.window = window;
  return whole();
}

slice plan_builder::share(int index, int parts) const {
  const std::uint64_t each = shape_.count / parts;
  const std::uint64_t longer = shape_.count % parts;
  const auto position = static_cast<std::uint64_t>(index);
  return block((position * each) + std::min(position, longer), each + (position < longer ? 1 : 0));
}

location plan_builder::input(std::uint64_t offset) const {
  if (!shape_.in_place || output_is_a_block(shape_.kind)) return {space::input, offset};
  return {space::output, offset + (input_is_a_block(shape_.kind) ? offsets_[rank_] : 0)};
}

location plan_builder::output(std::uint64_t offset) const {
  if (shape_.in_place && output_is_a_block(shape_.kind)) return {space::input, offset + offsets_[rank_]};
  return {space::output, offset};
}

location plan_builder::scratch(std::uint64_t length) {
  plan_.scratch += length;
  return {space::scratch, plan_.scratch - length};
}

void plan_builder::reduce(location to, const std::vector<operand>& operands, slice what) {
  if (operands.size() > 1 || operands[0].from != to) add(to, operands, what, false);
}

// An algorithm whose reductions read both kinds of peer at once must be given one size for both.
std::uint64_t plan_builder::chunk_for(location to, const std::vector<operand>& operands) const {
  const auto is_remote = [&](location where) { return where.is_peer() && !layout_.share_a_host(where.rank(), rank_); };
  return is_remote(to) || std::ranges::any_of(operands, is_remote, &operand::from) ? pace_.chunk : pace_.local_chunk;
}

void plan_builder::add(location to, const std::vector<operand>& operands, slice what, bool lend) {
  plan_.rounds = std::max(plan_.rounds, divide_up(what.extent, plan_.stride));
  const std::uint64_t chunk = chunk_for(to, operands);
  std::uint64_t first = 0;
  do {
    const slice piece = what.cut(first, std::min(what.length, first + chunk));
    step& added =
        plan_.steps.emplace_back(step{advanced(to, first), operands, piece.length, piece.extent, lend, delay_});
    for (operand& source : added.operands) source.from = advanced(source.from, first);
    first += chunk;
  } while (first < what.length);
}

plan plan_builder::finish() {
  // With a single round, the steps' own order is the one that delays would give.
  if (plan_.rounds == 1) {
    for (step& action : plan_.steps) action.delay = 0;
  }
  const std::uint64_t longest_delay = plan_.steps.empty() ? 0 : plan_.steps.back().delay;
  plan_.scratch_rounds = std::min(plan_.window + longest_delay, plan_.rounds);
  plan_.rounds += longest_delay;
  plan_.window = std::min(plan_.window, plan_.rounds);
  return std::move(plan_);
}

}  // namespace rondo::detail
