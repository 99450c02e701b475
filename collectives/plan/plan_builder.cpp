#include "collectives/plan/plan_builder.hpp"

namespace rondo::detail {
namespace {

std::uint64_t divide_up(std::uint64_t total, std::uint64_t each) { return (total + each - 1) / each; }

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

plan_builder::plan_builder(const detail::problem& shape, const detail::topology& layout, int rank, std::uint64_t chunk)
    : shape_(shape),
      layout_(layout),
      rank_(rank),
      chunk_(chunk),
      offsets_(block_offsets(shape.counts, shape.count, layout.size())),
      output_offsets_(block_offsets(shape.output_counts, shape.count, layout.size())) {}

void plan_builder::rounds_over_blocks(std::uint64_t chunks, std::uint64_t window) {
  plan_.stride = chunks * chunk_;
  plan_.window = window;
}

slice plan_builder::rounds_over_runs(std::uint64_t chunks, std::uint64_t window) {
  // Equal runs, since the ranks that own the end of a short last one would idle.
  const std::uint64_t count = std::max<std::uint64_t>(shape_.count, 1);
  plan_.stride = divide_up(count, divide_up(count, chunks * chunk_));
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

void plan_builder::add(location to, const std::vector<operand>& operands, slice what, bool lend) {
  plan_.rounds = std::max(plan_.rounds, divide_up(what.extent, plan_.stride));
  std::uint64_t first = 0;
  do {
    const slice piece = what.cut(first, std::min(what.length, first + chunk_));
    step& added = plan_.steps.emplace_back(step{advanced(to, first), operands, piece.length, piece.extent, lend});
    for (operand& source : added.operands) source.from = advanced(source.from, first);
    first += chunk_;
  } while (first < what.length);
}

plan plan_builder::finish() {
  plan_.window = std::min(plan_.window, plan_.rounds);
  return std::move(plan_);
}

}  // namespace rondo::detail
