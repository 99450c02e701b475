#pragma once

#include <rondo/detail/request.hpp>

#include "collectives/node/node.hpp"
#include "test/support/memory_link.hpp"

#include <deque>

namespace rondo::test {

/// The real `node`s of a job on in-memory links and a virtual clock, in an order that the seed decides.
class simulated_job {
 public:
  struct call : detail::operation {
    int completions = 0;

    bool succeeded() const { return completions == 1 && !outcome; }
    error_code code() const { return outcome ? outcome->code : error_code(); }
  };

  static constexpr auto timeout = std::chrono::seconds(20);
  static constexpr auto unreachable_timeout = std::chrono::seconds(5);

  /// Rank `r` is on the host `host<r>`, whatever `layout` says. `with_devices`, each rank takes the buffers of half
  /// its collectives for device memory.
  simulated_job(dice& random, const detail::topology& layout, detail::plan_settings planning,
                bool with_devices = false);

  int size() const noexcept { return static_cast<int>(ranks_.size()); }
  detail::node& node(int rank) { return *ranks_[rank].node; }
  detail::time_point now() const noexcept { return now_; }
  const std::vector<std::string>& warnings() const noexcept { return *warnings_; }
  /// How many calls have finished as a `straight_run`.
  int straight_runs() const noexcept { return straight_runs_; }

  call& start(int rank, detail::request what);

  /// Its process ends. Its calls never complete.
  void kill(int rank);
  /// It runs no more until it is thawed.
  void freeze(int rank, bool frozen = true) { ranks_[rank].frozen = frozen; }
  /// Packets to and from it are dropped.
  void cut_off(int rank);

  /// Lets one rank, chosen at random, have a turn. When nothing seems to move, the clock jumps to the next alarm.
  void step();
  /// Steps until the running ranks have completed all their calls. Throws `std::logic_error` if they hang.
  void run();
  void run_for(detail::clock::duration time);

 private:
  struct simulated_rank {
    std::deque<call> calls;
    std::unique_ptr<detail::node> node;
    std::size_t outstanding = 0;
    std::uint64_t completed_until = 0;
    bool frozen = false;
    bool cut_off = false;
  };
  struct laid_cable {
    int from;
    detail::link_id to;
    std::shared_ptr<cable> wire;
    detail::time_point times_out = detail::never;
  };

  bool is_running(int rank) const { return ranks_[rank].node && !ranks_[rank].frozen; }
  void connect(int rank, detail::link_id id, bool mends);
  bool try_dial(int rank, detail::link_id id);
  bool collect(int rank);
  void jump();

  dice& random_;
  std::deque<simulated_rank> ranks_;
  std::vector<std::pair<int, detail::link_id>> dialling_;
  std::vector<laid_cable> cables_;
  std::shared_ptr<std::vector<std::string>> warnings_ = std::make_shared<std::vector<std::string>>();
  detail::time_point now_{std::chrono::hours(1)};
  detail::time_point pause_at_ = detail::never;
  int idle_steps_ = 0;
  int straight_runs_ = 0;
};

}  // namespace rondo::test
