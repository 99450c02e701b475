#pragma once

#include "net/ib/pinned_block.hpp"
#include "net/ib/setup_messages.hpp"
#include "runtime/verbs/completion_set.hpp"

namespace rondo::detail {

/// Finds out whether some pairs of ports reach each other, all at once, on queue pairs of its own. Each end sends the
/// other a whole packet in the way of a large message, and checks the one that it gets. Both ends get the same
/// verdicts.
class path_trial {
 public:
  using rail_maker = std::function<rail(port_pair, const ib_shape&, verbs::completion_set&)>;

  path_trial(std::span<const port_pair> pairs, const rail_maker& make_rail, options settings);

  /// For each pair, why it does not work. Connecting that fails takes its time from `budget`, and stops when that is
  /// spent.
  asio::awaitable<std::vector<std::optional<failure>>> run(socket& connection, clock::duration& budget);

 private:
  struct attempt {
    trial_report own;
    trial_report peer;
    std::optional<pinned_block> memory;
    std::optional<rail> trial_rail;
    bool is_acknowledged = false;
    bool has_arrived = false;

    bool is_alive() const noexcept { return !own.trouble && !peer.trouble; }
  };

  /// Calls `step` for each pair that has not failed yet. One for which it throws has.
  void for_each_alive(const std::function<void(attempt&)>& step);
  asio::awaitable<void> exchange_reports(socket& connection);
  asio::awaitable<void> connect(clock::duration& budget);
  asio::awaitable<void> wait_for(bool attempt::* event, std::string_view otherwise);
  static void poll(attempt& each);

  options settings_;
  verbs::completion_set completions_;
  std::vector<attempt> attempts_;
};

}  // namespace rondo::detail
