#include "test/support/collective_case.hpp"

#include "test/support/plan_checker.hpp"
#include "test/support/reference.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace rondo::test {

using detail::collective;

namespace {

constexpr std::size_t guard_bytes = 32;

std::uint64_t elements_before(const std::vector<std::uint64_t>& counts, std::uint64_t each, int rank) {
  return counts.empty() ? each * rank : std::reduce(counts.begin(), counts.begin() + rank);
}

std::shared_ptr<std::byte> private_memory(std::size_t bytes) {
  const auto memory = std::make_shared<std::vector<std::byte>>(bytes);
  return {memory, memory->data()};
}

detail::verb uneven_verb(collective kind) {
  switch (kind) {
    case collective::all_gather: return detail::verb::all_gather_v;
    case collective::gather: return detail::verb::gather_v;
    case collective::scatter: return detail::verb::scatter_v;
    case collective::all_to_all: return detail::verb::all_to_all_v;
    default: return detail::verb::reduce_scatter_v;
  }
}

}  // namespace

collective_case::collective_case(dice& random, collective kind, dtype type, reduction_kind op, int size,
                                 std::uint64_t most, const allocator& allocate)
    : shapes_(random_problems(random, kind, size, most)), type_(type), op_(op), sides_(size) {
  for (int rank = 0; rank < size; ++rank) lay_out(random, rank, allocate);
}

collective_case collective_case::any(dice& random, int size, std::uint64_t most, const allocator& allocate) {
  const collective kind = random.one_in(3) ? collective::all_reduce : random.pick(all_collectives);
  const dtype type = random.pick(numeric_dtypes);
  const reduction_kind op = random.pick(builtin_reductions);
  return {random, kind, type, applies_to(op, type, kind) ? op : sum, size, most, allocate};
}

void collective_case::lay_out(dice& random, int rank, const allocator& allocate) {
  const detail::problem& shape = shapes_[rank];
  const std::size_t each = size_of(type_);
  const auto [inputs, outputs] = buffer_counts(shape, rank, static_cast<int>(shapes_.size()));
  const std::size_t total = ((inputs + outputs) * each) + (4 * guard_bytes);
  side& own = sides_[rank];
  own.memory = allocate ? allocate(rank, total) : private_memory(total);
  const std::span<std::byte> all(own.memory.get(), total);
  std::ranges::fill(all, std::byte{0xee});

  const std::size_t first = guard_bytes + random.below(8);
  const std::size_t own_block = first + (elements_before(shape.counts, shape.count, rank) * each);
  const bool gathers = shape.kind == collective::all_gather || shape.kind == collective::gather;
  const bool scatters = shape.kind == collective::reduce_scatter || shape.kind == collective::scatter;
  own.input = all.subspan(shape.in_place && gathers ? own_block : first, inputs * each);
  const std::size_t apart = first + own.input.size() + random.below(guard_bytes);
  own.output = all.subspan(shape.in_place ? (scatters ? own_block : first) : apart, outputs * each);
  fill(random, own.input);
  own.before.assign(all.begin(), all.end());
}

// Floating-point values are such that sums and products are exact in any order, even in bfloat16.
void collective_case::fill(dice& random, std::span<std::byte> input) const {
  if (!is_floating(type_) || !reduces(shapes_[0].kind)) {
    std::ranges::generate(input, [&] { return static_cast<std::byte>(random.below(256)); });
    return make_valid(type_, input);
  }
  const dtype scalar = scalar_of(type_);
  const std::array<long double, 6> values =
      op_ == prod ? std::array<long double, 6>{1, -1, 1, -1, 2, 0.5} : std::array<long double, 6>{1, -2, 3, -5, 7, 11};
  std::array<std::array<std::byte, 8>, 6> encoded{};
  for (std::size_t i = 0; i < values.size(); ++i) write_element(scalar, encoded.at(i).data(), 0, values.at(i));
  for (std::size_t at = 0; at < input.size(); at += size_of(scalar))
    std::copy_n(random.pick(encoded).begin(), size_of(scalar), &input[at]);
}

detail::request collective_case::request_of(int rank) const {
  using detail::verb;
  const detail::problem& shape = shapes_[rank];
  const side& own = sides_[rank];
  const verb name = shape.counts.empty() ? static_cast<verb>(shape.kind) : uneven_verb(shape.kind);
  detail::request made(name, {own.input.data(), own.input.size() / size_of(type_), type_},
                       {own.output.data(), own.output.size() / size_of(type_), type_}, op_, shape.counts,
                       shape.output_counts);
  made.rank = shape.root;
  return made;
}

std::span<const std::byte> collective_case::original_input(int rank) const {
  const side& own = sides_[rank];
  return std::span(own.before).subspan(own.input.data() - own.memory.get(), own.input.size());
}

std::vector<std::byte> collective_case::expected(int rank) const {
  const detail::problem& shape = shapes_[rank];
  const auto block_for_rank = [&](int from) {
    const detail::problem& theirs = shapes_[from];
    return original_input(from).subspan(elements_before(theirs.counts, theirs.count, rank) * size_of(type_),
                                        (theirs.counts.empty() ? theirs.count : theirs.counts[rank]) * size_of(type_));
  };
  const bool by_block = shape.kind == collective::reduce_scatter || shape.kind == collective::scatter ||
                        shape.kind == collective::all_to_all;
  const bool from_root = shape.kind == collective::broadcast || shape.kind == collective::scatter;
  const side& own = sides_[rank];
  if (shape.kind == collective::exclusive_scan && rank == 0) {
    const auto untouched = std::span(own.before).subspan(own.output.data() - own.memory.get(), own.output.size());
    return {untouched.begin(), untouched.end()};
  }
  auto sources = static_cast<int>(shapes_.size());
  if (is_scan(shape.kind)) sources = shape.kind == collective::scan ? rank + 1 : rank;
  std::vector<std::byte> result;
  std::vector<detail::fold_operand> operands;
  for (int from = 0; !own.output.empty() && from < sources; ++from) {
    if (from_root && from != shape.root) continue;
    const std::span<const std::byte> part = by_block ? block_for_rank(from) : original_input(from);
    if (result.empty() || !reduces(shape.kind)) result.insert(result.end(), part.begin(), part.end());
    operands.push_back({part.data(), 1});
  }
  if (reduces(shape.kind) && operands.size() > 1) {
    reference_fold(
        type_, op_,
        {result.data(), operands, result.size() / size_of(type_), static_cast<std::uint32_t>(operands.size())});
  }
  return result;
}

std::string collective_case::fault_of(int rank) const {
  const side& own = sides_[rank];
  const std::vector<std::byte> wanted = expected(rank);
  std::vector<std::byte> rest = own.before;
  std::ranges::copy(own.output, rest.begin() + (own.output.data() - own.memory.get()));
  if (!std::equal(rest.begin(), rest.end(), own.memory.get()))
    return fmt::format("rank {} wrote outside its output", rank);
  if (std::ranges::equal(wanted, own.output)) return {};

  // A running mean may round at each rank.
  const bool rounds = reduces(shapes_[0].kind) && op_ == avg && is_floating(type_);
  const dtype scalar = scalar_of(type_);
  const long double unit = scalar == dtype::bfloat16  ? 0x1p-8
                           : scalar == dtype::float16 ? 0x1p-11
                           : scalar == dtype::float32 ? 0x1p-24
                                                      : 0x1p-53;
  for (std::size_t i = 0; i < wanted.size() / size_of(scalar); ++i) {
    const long double got = read_element(scalar, own.output.data(), i);
    const long double want = read_element(scalar, wanted.data(), i);
    const std::size_t at = i * size_of(scalar);
    if (rounds ? std::abs(got - want) <= 11 * unit * shapes_.size()
               : std::equal(&wanted[at], &wanted[at] + size_of(scalar), &own.output[at]))
      continue;
    return fmt::format("rank {} has {} at {}, not {}", rank, got, i, want);
  }
  return {};
}

std::string collective_case::difference(int rank, int other) const {
  if (shapes_[0].kind != collective::all_reduce || std::ranges::equal(sides_[rank].output, sides_[other].output))
    return {};
  return fmt::format("ranks {} and {} have different bits", rank, other);
}

std::string collective_case::describe() const {
  return fmt::format("{} of {} x {} with {} on {} ranks", to_string(shapes_[0].kind), shapes_[0].count,
                     to_string(type_), to_string(op_), shapes_.size());
}

}  // namespace rondo::test
