#include "test/support/plan_checker.hpp"

#include "collectives/plan/schedule_cursor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <unordered_map>

namespace rondo::test {
namespace {

using namespace detail;

std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9U + 1;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31U);
}

struct symbol {
  std::uint64_t inputs = 0;  // The sum of its inputs' hashes: which they are, and how often.
  std::uint64_t order = 0;   // The expression's hash: in which order.
  std::uint32_t weight = 0;
  std::uint32_t hops = 0;

  static symbol input(int rank, std::uint64_t index) {
    const std::uint64_t hash = scramble(scramble(rank + 1) + index);
    return {hash, hash, 1};
  }
  void fold_in(const symbol& next) {
    *this = {inputs + next.inputs, scramble(order) + next.order, weight + next.weight, std::max(hops, next.hops)};
  }
};

std::uint64_t count_of(const std::vector<std::uint64_t>& counts, std::uint64_t each, int rank) {
  return counts.empty() ? each : counts[rank];
}
std::uint64_t offset_of(const std::vector<std::uint64_t>& counts, std::uint64_t each, int rank) {
  return counts.empty() ? each * rank : std::reduce(counts.begin(), counts.begin() + rank);
}

struct message {
  std::vector<symbol> payload;
  bool lent = false;
  bool complete = false;
  std::size_t queue = 0;
};

struct symbolic_rank {
  schedule work;
  schedule_cursor cursor;
  std::array<std::vector<symbol>, 3> memory;
  std::array<std::vector<std::uint64_t>, 2> round_of;
  std::uint64_t output_start = 0;
  space output_space = space::output;
  std::uint64_t messages = 0;
  std::uint64_t elements = 0;
  std::uint64_t elements_off_host = 0;
  bool awake = true;
};

class checker {
 public:
  checker(std::span<const problem> shapes, std::vector<plan> plans, const topology& layout)
      : shapes_(shapes), layout_(layout) {
    for (plan& each : plans) prepare(ranks_.emplace_back(symbolic_rank{schedule(std::move(each))}));
  }

  plan_figures run() {
    for (; !awake_.empty(); awake_.pop_front()) {
      const int rank = awake_.front();
      while (advance(rank)) {
      }
      ranks_[rank].awake = false;
    }
    for (int rank = 0; rank < size(); ++rank) require(ranks_[rank].cursor.finished(), rank, "deadlocks");
    for (const auto& [ends, waiting] : wire_) require(!waiting, ends / size(), "sends a message that nobody receives");
    for (int rank = 0; rank < size(); ++rank) verify(rank);
    return figures_;
  }

 private:
  int size() const { return layout_.size(); }
  static void require(bool holds, int rank, const char* otherwise) {
    if (!holds) throw std::logic_error(fmt::format("rank {} {}", rank, otherwise));
  }
  bool has_result(int rank) const { return rank > 0 || shapes_[rank].kind != collective::exclusive_scan; }
  std::optional<message>& wire(int from, int to) { return wire_[(from * size()) + to]; }
  void wake(int rank) {
    if (!std::exchange(ranks_[rank].awake, true)) awake_.push_back(rank);
  }

  void prepare(symbolic_rank& self) {
    const int rank = static_cast<int>(ranks_.size()) - 1;
    const problem& shape = shapes_[rank];
    const auto [inputs, outputs] = buffer_counts(shape, rank, size());
    const std::uint64_t own = offset_of(shape.counts, shape.count, rank);
    self.memory = {std::vector<symbol>(inputs), std::vector<symbol>(outputs),
                   std::vector<symbol>(self.work.plan.scratch * self.work.plan.scratch_rounds)};
    symbol* input = self.memory[0].data();
    if (shape.in_place && (shape.kind == collective::reduce_scatter || shape.kind == collective::scatter)) {
      self.output_space = space::input;
      self.output_start = own;
    } else if (shape.in_place) {
      const bool gathers = shape.kind == collective::all_gather || shape.kind == collective::gather;
      input = self.memory[1].data() + (gathers ? own : 0);
    }
    for (std::uint64_t i = 0; i < inputs; ++i) input[i] = symbol::input(rank, i);
    self.round_of = {std::vector<std::uint64_t>(inputs), std::vector<std::uint64_t>(outputs)};
    self.cursor.reset(self.work);
    awake_.push_back(rank);
  }

  std::span<symbol> memory(int rank, const step& action, location where, std::uint64_t round) {
    const std::uint64_t length = ranks_[rank].work.plan.length_in(action, round);
    symbolic_rank& self = ranks_[rank];
    const auto which = static_cast<std::size_t>(where.where);
    const std::uint64_t first = self.work.plan.offset_in(action, where, round);
    if (length == 0) return {};
    require(first + length <= self.memory.at(which).size(), rank, "runs past a buffer");
    require(where.where != space::scratch || where.at + length <= self.work.plan.scratch, rank, "overruns its scratch");
    const std::uint64_t mark = round - action.delay + 1;
    for (std::uint64_t i = first; where.where != space::scratch && i < first + length; ++i) {
      const std::uint64_t before = std::exchange(self.round_of.at(which)[i], mark);
      require(before == 0 || before == mark, rank, "touches an element in two rounds");
    }
    return std::span(self.memory.at(which)).subspan(first, length);
  }

  bool advance(int rank) {
    symbolic_rank& self = ranks_[rank];
    bool moved = false;
    for (std::size_t queue = 0; queue < self.work.queues.size(); ++queue) {
      while (self.cursor.has_next(queue) && try_step(rank, queue)) moved = true;
    }
    return moved;
  }

  void complete_send(int from, message& sent) {
    if (std::exchange(sent.complete, true)) return;
    ranks_[from].cursor.complete_oldest(sent.queue);
    wake(from);
  }

  bool try_step(int rank, std::size_t queue) {
    symbolic_rank& self = ranks_[rank];
    const schedule::queue& line = self.work.queues[queue];
    const std::uint32_t number = self.cursor.next_step(queue);
    const step& action = self.work.plan.steps[number];
    const std::uint64_t round = self.cursor.at(queue).round;
    const bool skipped = self.work.plan.skips(action, round);

    if (line.way == schedule::direction::receive && !skipped) {
      std::optional<message>& waiting = wire(line.peer, rank);
      if (!waiting) return false;
      if (!waiting->lent) complete_send(line.peer, *waiting);
    }
    if (!self.cursor.may_begin(queue) || (skipped && self.cursor.at(queue).in_flight > 0)) return false;
    if (!skipped && action.to.is_peer()) return try_send(rank, queue, number, round);
    if (!skipped && !try_fold(rank, action, round)) return false;
    self.cursor.begin(number);
    self.cursor.complete(number);
    return true;
  }

  bool try_send(int rank, std::size_t queue, std::uint32_t number, std::uint64_t round) {
    symbolic_rank& self = ranks_[rank];
    const step& action = self.work.plan.steps[number];
    const int to = action.to.rank();
    require(to != rank && action.operands.size() == 1, rank, "has a malformed send");
    if (wire(rank, to)) return false;
    const auto source = memory(rank, action, action.operands[0].from, round);
    wire(rank, to) = message{{source.begin(), source.end()}, action.lend, false, queue};
    for (symbol& each : wire(rank, to)->payload) ++each.hops;
    self.cursor.begin(number);
    figures_.messages = std::max(figures_.messages, ++self.messages);
    figures_.elements = std::max(figures_.elements, self.elements += source.size());
    const auto count_crossing = [&](std::uint64_t& sum, std::uint64_t& most) {
      most = std::max(most, sum += source.size());
    };
    if (!layout_.share_a_host(rank, to)) {
      count_crossing(self.elements_off_host, figures_.elements_off_host_from_a_rank);
      count_crossing(off_host_[layout_.host_of(rank).front()], figures_.elements_off_host);
    }
    if (layout_.site_number_of(rank) != layout_.site_number_of(to))
      count_crossing(off_site_[layout_.site_number_of(rank)], figures_.elements_off_site);
    wake(to);
    return true;
  }

  bool try_fold(int rank, const step& action, std::uint64_t round) {
    for (const operand& source : action.operands) {
      if (source.from.is_peer() && !wire(source.from.rank(), rank)) return false;
    }
    const std::uint64_t length = ranks_[rank].work.plan.length_in(action, round);
    std::vector<symbol> result(length);
    for (const operand& source : action.operands) {
      const std::span<symbol> values =
          source.from.is_peer() ? wire(source.from.rank(), rank)->payload : memory(rank, action, source.from, round);
      require(values.size() == length, rank, "gets a message of the wrong length");
      for (std::uint64_t i = 0; i < length; ++i) {
        require(values[i].weight > 0, rank, "reads what was never written");
        require(action.operands.size() == 1 || values[i].weight == source.weight, rank, "states a wrong weight");
        result[i].fold_in(values[i]);
        if (&source == action.operands.data()) result[i] = values[i];
      }
      if (!source.from.is_peer()) continue;
      complete_send(source.from.rank(), *wire(source.from.rank(), rank));
      wire(source.from.rank(), rank).reset();
      wake(source.from.rank());
    }
    // Otherwise the brackets of one step over many operands would hash as those of many steps.
    for (symbol& each : result) each.order += action.operands.size() - 1;
    const symbolic_rank& self = ranks_[rank];
    if (action.to.where == space::input && length > 0) {
      const std::uint64_t first = self.work.plan.offset_in(action, action.to, round);
      const std::uint64_t outputs = buffer_counts(shapes_[rank], rank, size()).second;
      require(self.output_space == space::input && first >= self.output_start &&
                  first + length <= self.output_start + outputs,
              rank, "writes its input");
    }
    require(action.to.where != space::output || has_result(rank), rank, "writes an output that it must leave alone");
    std::ranges::copy(result, memory(rank, action, action.to, round).begin());
    return true;
  }

  // The sum of the first `ranks` inputs at `index`, in rank order.
  static symbol sum_of_first(int ranks, std::uint64_t index) {
    symbol sum = symbol::input(0, index);
    for (int rank = 1; rank < ranks; ++rank) sum.fold_in(symbol::input(rank, index));
    sum.order += ranks - 1;
    return sum;
  }

  const symbol& sum_at(std::uint64_t index) {
    const auto [found, is_new] = sums_.try_emplace(index);
    if (is_new) found->second = sum_of_first(size(), index);
    return found->second;
  }

  std::vector<symbol> expected(int rank) {
    const problem& shape = shapes_[rank];
    const std::uint64_t outputs = buffer_counts(shape, rank, size()).second;
    const std::uint64_t own = offset_of(shape.counts, shape.count, rank);
    std::vector<symbol> result;
    const auto append = [&](int from, std::uint64_t first, std::uint64_t count) {
      for (std::uint64_t i = 0; i < count; ++i) result.push_back(symbol::input(from, first + i));
    };
    if (is_scan(shape.kind)) {
      const int ranks = shape.kind == collective::scan ? rank + 1 : rank;
      for (std::uint64_t i = 0; has_result(rank) && i < outputs; ++i) result.push_back(sum_of_first(ranks, i));
    } else if (reduces(shape.kind)) {
      const std::uint64_t first = shape.kind == collective::reduce_scatter ? own : 0;
      for (std::uint64_t i = 0; i < outputs; ++i) result.push_back(sum_at(first + i));
    } else if (shape.kind == collective::broadcast || shape.kind == collective::scatter) {
      append(shape.root, shape.kind == collective::scatter ? own : 0, outputs);
    } else {
      for (int from = 0; outputs > 0 && from < size(); ++from) {
        const problem& theirs = shapes_[from];
        const bool personal = shape.kind == collective::all_to_all;
        append(from, personal ? offset_of(theirs.counts, theirs.count, rank) : 0,
               count_of(theirs.counts, theirs.count, personal ? rank : from));
      }
    }
    return result;
  }

  void verify(int rank) {
    const auto output_of = [&](int owner) {
      return ranks_[owner].memory.at(static_cast<std::size_t>(ranks_[owner].output_space)).data() +
             ranks_[owner].output_start;
    };
    const std::vector<symbol> wanted = expected(rank);
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      const symbol& got = output_of(rank)[i];
      require(got.inputs == wanted[i].inputs && got.weight == wanted[i].weight, rank, "ends with the wrong inputs");
      require(shapes_[rank].kind != collective::all_reduce || got.order == output_of(0)[i].order, rank,
              "reduces in another order than rank 0");
      figures_.in_rank_order = figures_.in_rank_order && got.order == wanted[i].order;
      figures_.steps = std::max<std::uint64_t>(figures_.steps, got.hops);
    }
  }

  std::span<const problem> shapes_;
  const topology& layout_;
  std::deque<symbolic_rank> ranks_;
  std::deque<int> awake_;
  std::unordered_map<int, std::optional<message>> wire_;
  std::unordered_map<int, std::uint64_t> off_host_;
  std::unordered_map<std::size_t, std::uint64_t> off_site_;
  std::unordered_map<std::uint64_t, symbol> sums_;
  plan_figures figures_;
};

}  // namespace

std::pair<std::uint64_t, std::uint64_t> buffer_counts(const problem& shape, int rank, int size) {
  const std::uint64_t own = count_of(shape.counts, shape.count, rank);
  const std::uint64_t all = offset_of(shape.counts, shape.count, size);
  const std::uint64_t at_root = rank == shape.root ? 1 : 0;
  switch (shape.kind) {
    case collective::broadcast: return {own * at_root, own};
    case collective::reduce: return {own, own * at_root};
    case collective::reduce_scatter: return {all, own};
    case collective::all_gather: return {own, all};
    case collective::gather: return {own, all * at_root};
    case collective::scatter: return {all * at_root, own};
    case collective::all_to_all: return {all, offset_of(shape.output_counts, shape.count, size)};
    default: return {own, own};
  }
}

plan_figures check_plans(std::span<const problem> shapes, std::vector<plan> plans, const topology& layout) {
  return checker(shapes, std::move(plans), layout).run();
}

}  // namespace rondo::test
