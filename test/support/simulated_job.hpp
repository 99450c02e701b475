#pragma once

#include <rondo/detail/request.hpp>

#include "collectives/node/node.hpp"
#include "test/support/memory_link.hpp"

#include <deque>
#include <list>

namespace rondo::test {

/// The real `node`s of a job on in-memory links and a virtual clock, in an order that the seed decides.
class simulated_job {
 public:
  struct call : detail::operation {
    int completions = 0;

    bool succeeded() const { return completions == 1 && !outcome; }
    error_code code() const { return outcome ? outcome->code : error_code(); }
  };

  static constexpr auto timeout = std::chrono::seconds(10);
  static constexpr auto unreachable_timeout = std::chrono::seconds(5);

  /// Rank `r` is on the host `host<r>`, whatever `layout` says. `with_devices`, each rank takes the buffers of half
  /// its collectives for device memory. `is_resumable` is for its links.
  simulated_job(dice& random, const detail::topology& layout, detail::plan_settings planning, bool with_devices = false,
                bool is_resumable = false, const detail::message_settings& messages = {});

  int size() const noexcept { return static_cast<int>(ranks_.size()); }
  detail::node& node(int rank) { return *ranks_[rank].node; }
  detail::time_point now() const noexcept { return now_; }
  const std::vector<std::string>& warnings() const noexcept { return *warnings_; }
  /// How many calls have finished as a `straight_run`.
  int straight_runs() const noexcept { return straight_runs_; }

  call& start(int rank, detail::request what);
  /// Does nothing if it has completed.
  void cancel(int rank, call& made);

  /// Its process ends. Its calls never complete.
  void kill(int rank);
  /// It runs no more until it is thawed.
  void freeze(int rank, bool frozen = true) { ranks_[rank].frozen = frozen; }
  /// Packets to and from it are dropped, for good unless the links are resumable.
  void cut_off(int rank, detail::time_point until = detail::never);
  /// This many connections will be reset, at random steps. Only for resumable links.
  void reset_connections(int count) { resets_to_come_ += count; }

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
    detail::time_point heals = detail::never;
  };
  struct laid_cable {
    int from;
    detail::link_id to;
    std::shared_ptr<cable> wire;
    detail::time_point times_out = detail::never;
  };
  struct pending_redial {
    int from;
    detail::redial wish;
    detail::time_point gives_up;
    /// The caller's end, once the callee has its own.
    std::unique_ptr<detail::link> answered;
  };

  bool is_running(int rank) const { return ranks_[rank].node && !ranks_[rank].frozen; }
  void connect(int rank, detail::link_id id, bool is_bridge);
  bool try_dial(int rank, detail::link_id id);
  std::array<std::unique_ptr<detail::link>, 2> lay_cable(int rank, detail::link_id id);
  bool try_redial(pending_redial& dial);
  void reset_any_connection();
  bool collect(int rank);
  void jump();

  dice& random_;
  /// That of a link's first connection, if links are resumable.
  std::optional<std::uint32_t> first_generation_;
  std::deque<simulated_rank> ranks_;
  std::list<pending_redial> redialling_;
  std::vector<std::pair<int, detail::link_id>> dialling_;
  std::vector<laid_cable> cables_;
  std::shared_ptr<std::vector<std::string>> warnings_ = std::make_shared<std::vector<std::string>>();
  detail::time_point now_{std::chrono::hours(1)};
  detail::time_point pause_at_ = detail::never;
  int idle_steps_ = 0;
  int resets_to_come_ = 0;
  int straight_runs_ = 0;
};

}  // namespace rondo::test
