#include "collectives/plan/schedule.hpp"

#include <algorithm>
#include <map>
#include <optional>

namespace rondo::detail {
namespace {

using ticket = schedule::ticket;

// Remembers who last wrote each run of memory, and who has read it since.
class hazard_map {
 public:
  void read(location start, std::uint64_t length, ticket reader, std::vector<ticket>& after) {
    for_each_run(start, length, [&](users& run) {
      if (run.writer) after.push_back(*run.writer);
      run.readers.push_back(reader);
    });
  }

  void write(location start, std::uint64_t length, ticket writer, std::vector<ticket>& after) {
    for_each_run(start, length, [&](users& run) {
      if (run.writer) after.push_back(*run.writer);
      after.insert(after.end(), run.readers.begin(), run.readers.end());
      run = {writer, {}};
    });
  }

 private:
  struct users {
    std::optional<ticket> writer;
    std::vector<ticket> readers;
  };
  using runs = std::map<std::uint64_t, users>;

  static runs::iterator split_at(runs& memory, std::uint64_t offset) {
    return memory.try_emplace(offset, std::prev(memory.upper_bound(offset))->second).first;
  }

  template <class Visit>
  void for_each_run(location start, std::uint64_t length, Visit visit) {
    if (start.is_peer()) return;
    runs& memory = spaces_.try_emplace(start.where, runs{{0, {}}}).first->second;
    const auto last = split_at(memory, start.at + length);
    for (auto run = split_at(memory, start.at); run != last; ++run) visit(run->second);
  }

  std::map<space, runs> spaces_;
};

// Queues complete in order, so only the latest ticket of each matters. A step does not wait for itself.
void keep_latest(std::vector<ticket>& tickets, ticket self) {
  std::erase_if(tickets, [&](ticket other) { return other.queue == self.queue && other.index == self.index; });
  // Delays never shrink along a queue, so a later index never has a longer lead.
  std::ranges::sort(tickets,
                    [](ticket a, ticket b) { return std::pair(a.queue, b.index) < std::pair(b.queue, a.index); });
  tickets.erase(std::ranges::unique(tickets, {}, &ticket::queue).begin(), tickets.end());
}

}  // namespace

schedule::schedule(detail::plan source) : plan(std::move(source)) {
  std::map<std::pair<direction, int>, std::uint32_t> queue_numbers;
  const auto enqueue = [&](direction way, int peer) {
    const auto [found, is_new] = queue_numbers.try_emplace({way, peer}, queues.size());
    if (is_new) queues.push_back({way, peer, {}});
    std::vector<std::uint32_t>& steps = queues[found->second].steps;
    steps.push_back(rules.size());
    return ticket{found->second, static_cast<std::uint32_t>(steps.size() - 1)};
  };

  hazard_map hazards;
  for (const step& action : plan.steps) {
    constraints rule;
    if (action.to.is_peer()) rule.tickets.push_back(enqueue(direction::send, action.to.rank()));
    for (const operand& input : action.operands) {
      if (input.from.is_peer()) rule.tickets.push_back(enqueue(direction::receive, input.from.rank()));
    }
    if (rule.tickets.empty()) rule.tickets.push_back(enqueue(direction::local, -1));

    const ticket self = rule.tickets.front();
    for (const operand& input : action.operands) hazards.read(input.from, action.length, self, rule.after);
    hazards.write(action.to, action.length, self, rule.after);
    keep_latest(rule.after, self);
    for (ticket& other : rule.after)
      other.lead = action.delay - plan.steps[queues[other.queue].steps[other.index]].delay;
    rules.push_back(std::move(rule));
  }
}

}  // namespace rondo::detail
