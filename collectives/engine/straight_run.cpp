#include "collectives/engine/straight_run.hpp"

#include "collectives/plan/schedule.hpp"

namespace rondo::detail {
namespace {

// Beyond this, a run's own costs no longer show, and the call would keep its thread too long.
constexpr std::uint64_t most_straight_bytes = std::uint64_t{256} << 10U;

}  // namespace

std::optional<straight_run> straight_run::of(const operation& op) {
  const plan& whole = op.work->plan;
  if (op.runs_alone() || whole.rounds > 1 || whole.scratch > 0 || whole.steps.size() > most_steps) return std::nullopt;
  const std::uint64_t element = op.call.element_size;
  const auto in_bytes = [&](location each) {
    return bytes_at{each.where, static_cast<std::uint32_t>(each.is_peer() ? each.at : each.at * element)};
  };
  straight_run made;
  made.call_ = op.call;
  made.kernel_ = op.kernel;
  std::uint64_t total = 0;
  for (const step& action : whole.steps) {
    const auto count = static_cast<std::uint32_t>(whole.length_in(action, 0));
    total += count * element * action.operands.size();
    if (total > most_straight_bytes || made.sources_.size() + action.operands.size() > most_sources)
      return std::nullopt;
    made.steps_.push_back({in_bytes(action.to), count, static_cast<std::uint32_t>(count * element),
                           action.lend ? lending::allowed : lending::forbidden,
                           static_cast<std::uint8_t>(action.operands.size())});
    for (const operand& each : action.operands) made.sources_.push_back({in_bytes(each.from), each.weight});
  }
  return made;
}

class straight_run::attempt_state {
 public:
  attempt_state(const arguments& given, routes& links, statistics& counts)
      : label_(given.call.to_label()),
        // No plan writes an input, unless it is the buffer of an in-place operation.
        buffers_{const_cast<std::byte*>(given.input), given.output},  // NOLINT(*-const-cast)
        wait_(given.wait),
        links_(links),
        counts_(counts) {}

  /// Whose link was used last.
  int peer() const noexcept { return peer_; }

  bool send(const simple_step& action, bytes_at from, bool& is_in_flight) {
    link* const to = link_to(action.to);
    if (to == nullptr) return false;
    const std::span<const std::byte> payload(address(from), action.bytes);
    if (!keep_trying([&] { return to->try_send(label_, payload, action.mode); })) return false;
    counts_.with(peer_).bytes_sent += action.bytes;
    is_in_flight = to->unfinished_sends() > 0;
    return !is_in_flight;
  }

  bool receive(const simple_step& action, bytes_at rank) {
    link* const from = arrival(rank, action.bytes);
    if (from == nullptr || !from->receive(address(action.to))) return false;
    counts_.with(peer_).bytes_received += action.bytes;
    return true;
  }

  void copy(const simple_step& action, bytes_at from) { copy_bytes(address(action.to), address(from), action.bytes); }

  bool reduce(const simple_step& action, std::span<const source> sources, fold_kernel kernel) {
    std::array<fold_operand, most_sources> operands;  // NOLINT(*-member-init)
    std::size_t count = 0;
    for (const source& each : sources) {
      const std::byte* data = nullptr;
      if (each.from.where != space::peer) {
        data = address(each.from);
      } else {
        if (link* const from = arrival(each.from, action.bytes)) data = from->borrow();
        if (data == nullptr) return false;
      }
      operands[count++] = {data, each.weight};
    }
    if (action.count > 0)
      kernel({address(action.to), {operands.data(), count}, action.count, static_cast<std::uint32_t>(counts_.ranks())});
    for (const source& each : sources) {
      if (each.from.where != space::peer) continue;
      link_to(each.from)->release();
      counts_.with(peer_).bytes_received += action.bytes;
    }
    return true;
  }

 private:
  link* link_to(bytes_at rank) {
    peer_ = static_cast<int>(rank.at);
    return links_.use({peer_, lane::collective}, memory::host);
  }

  std::byte* address(bytes_at memory) const noexcept {
    return buffers_[static_cast<std::size_t>(memory.where)] + memory.at;
  }

  template <class Try>
  bool keep_trying(Try once) {
    while (!once()) {
      if (!wait_(waits_++)) return false;
    }
    return true;
  }

  // The link, once its next message has arrived and has proved to be the one expected.
  link* arrival(bytes_at rank, std::uint32_t bytes) {
    link* const from = link_to(rank);
    const envelope* head = nullptr;
    if (from == nullptr || !keep_trying([&] { return (head = from->peek()) != nullptr; })) return nullptr;
    return head->size == bytes && std::memcmp(head->label.data(), label_.data(), sizeof label_) == 0 ? from : nullptr;
  }

  label label_;
  std::array<std::byte*, 2> buffers_;
  const brief_wait& wait_;
  int waits_ = 0;
  int peer_ = -1;
  routes& links_;
  statistics& counts_;
};

bool straight_run::attempt(const arguments& given, routes& links, statistics& counts,
                           straight_progress& reached) const {
  attempt_state state(given, links, counts);
  try {
    const source* first = sources_.data();
    for (const simple_step& action : steps_) {
      if (action.to.where == space::peer) {
        if (!state.send(action, first->from, reached.next_is_sending)) return false;
      } else if (action.sources > 1) {
        if (!state.reduce(action, {first, action.sources}, kernel_)) return false;
      } else if (first->from.where == space::peer) {
        if (!state.receive(action, first->from)) return false;
      } else {
        state.copy(action, first->from);
      }
      first += action.sources;
      ++reached.steps;
    }
  } catch (const error& trouble) {
    throw link_fault{state.peer(), trouble.failure()};
  }
  return true;
}

}  // namespace rondo::detail
