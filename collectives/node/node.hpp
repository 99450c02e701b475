#pragma once

#include "collectives/control/link_mender.hpp"
#include "collectives/control/watchdog.hpp"
#include "collectives/keyed/keyed_engine.hpp"
#include "collectives/node/call_cache.hpp"

namespace rondo::detail {

struct node_setup {
  int rank = 0;
  /// Each rank's, for diagnoses.
  std::vector<std::string> hosts;
  cluster job;
  plan_settings planning;
  logger log;
  std::chrono::milliseconds timeout = options().timeout;
  std::chrono::milliseconds unreachable_timeout = options().unreachable_timeout;
  /// What a resumable link may keep for replay. By default that follows from the path.
  std::optional<std::size_t> replay_window;
  message_settings messages;
};

/// One rank of one communicator, as a state machine with no I/O of its own and no clock: its owner opens the links
/// that it asks for, tells it the time, and completes the operations that it has finished. Nothing that it does for an
/// operation throws; every trouble becomes the communicator's one failure.
class node {
 public:
  static constexpr std::size_t most_operations = 65536;

  enum class phase : std::uint8_t { open, finishing, lingering, closed, failed };

  explicit node(node_setup setup);

  link_table& links() noexcept { return links_; }
  const logger& log() const noexcept { return log_; }
  /// An operation on device memory needs one. Its owner takes it away once the node is over and its links are gone.
  const std::shared_ptr<accelerator>& device() const noexcept { return routes_.device(); }
  void set_device(std::shared_ptr<accelerator> device) noexcept { routes_.set_device(std::move(device)); }
  const message_limits& limits() const noexcept { return planner_.limits(); }
  bool uses_device_chunks() const noexcept { return planner_.uses_device_chunks(); }
  /// `is_bridge` is for a control link that the communicator did not start with. A link that has a `generation` is the
  /// carrier of a `resumable_link`, which may be open already.
  void install(link_id id, std::unique_ptr<link> opened, std::string reason, bool is_bridge = false,
               std::optional<std::uint32_t> generation = {});
  /// As those of `link_mender`.
  void add_stream(link_id id, std::uint32_t generation, int number, byte_stream connection) {
    mender_.add_stream(id, generation, number, std::move(connection));
  }
  void renew(link_id id) { mender_.renew(id); }
  void redial_failed(link_id id, std::uint32_t generation, const failure& cause);
  /// A control link is `vital` unless it is a bridge. A data link is missed only by what uses it.
  void could_not_open(link_id id, const failure& cause, time_point now, bool vital = true);

  /// Tries to run a small collective to its end, with no operation to stand for it. If that fails it may have begun,
  /// and so `submit` must follow for the same call.
  bool try_straight(const request& what, const brief_wait& wait) noexcept;
  /// Fills in `op`, all but its times and `awaited`, from `what`, and submits it.
  void submit(request& what, operation& op);
  /// Sets `op.outcome` and finishes it at once if it cannot run. A close lingers until its deadline at most,
  /// unless that is not its own and another host has yet to get what was sent.
  void submit(operation& op);
  /// Throws what `submit` would refuse any of `ops` for.
  void check_all(std::span<operation* const> ops);
  /// Finishes `op` without running it.
  void refuse(operation& op, failure why);

  /// Moves data, for a bounded time. True if anything happened.
  bool poll(time_point now);
  /// Reads the control links, and acts on the time. Call it when one of them is ready, and at `alarm`.
  void attend(time_point now);
  time_point alarm() const noexcept { return alarm_; }

  /// Messages and keys come unasked, so `attend` reads their links too. True if those have fallen quiet, and the owner
  /// must watch them; it then calls `stop_listening` when one may be ready.
  bool is_listening() const noexcept { return is_listening_; }
  void stop_listening(time_point now) noexcept;
  /// Whether such a link has been read to its end. It would always look ready, so it must not be watched.
  bool has_ended(link_id id) noexcept;

  /// Fails `op` alone if that is harmless and it `may_withdraw`, and otherwise the communicator.
  void cancel(operation& op, errc code, std::string_view action, bool may_withdraw = true);
  /// Fails the communicator, as this rank's doing.
  void abort(error_code code, std::string_view action);
  /// The same, with a diagnosis that blames others.
  void abort(failure diagnosis);

  bool has_finished_any() const noexcept { return !finished_.empty(); }
  /// Gives back an operation that has finished, or null. The links that were removed must have been destroyed.
  operation* take_finished() noexcept;
  /// For when it is over, and its links have been destroyed: until then they may read what was sent.
  void free_memory() noexcept;
  /// Whether a poll could begin the newest collective, which is not queued behind others that have yet to begin.
  bool is_keeping_up() const noexcept { return engine_.is_keeping_up(); }
  bool is_busy() const noexcept { return !engine_.operations().empty() || !mailbox_.empty() || !keyed_.empty(); }
  std::size_t outstanding() const noexcept { return engine_.operations().size() + mailbox_.size() + keyed_.size(); }
  bool moves_data() const noexcept { return is_busy() && !watchdog_.has_suspect(); }
  phase state() const noexcept { return phase_; }
  bool is_over() const noexcept { return phase_ == phase::closed || phase_ == phase::failed; }
  const std::shared_ptr<const failure>& fault() const noexcept { return failure_; }
  /// The number of the first collective that has not succeeded here.
  std::uint64_t first_incomplete() const noexcept;
  std::uint64_t calls() const noexcept { return control_.calls(); }
  /// For tests: the messages that it holds for keyed collectives.
  std::size_t held_for_keys() const noexcept { return keyed_.held(); }
  /// Any thread may read these.
  const statistics& counts() const noexcept { return counts_; }

 private:
  template <class Work>
  bool guarded(time_point now, Work work);
  void check(operation& op, std::size_t along_with);
  void start(operation& op);
  void change_chunks();
  time_point review_failing_alone(operation& op, time_point now);
  time_point sweep(time_point now);
  void note_traffic(time_point now) noexcept;
  std::uint64_t channel_traffic() noexcept { return mailbox_.channels().traffic() + keyed_.channels().traffic(); }
  void continue_closing(time_point now);
  void fail(failure diagnosis);
  void end(phase last);

  link_table links_;
  routes routes_{links_};
  int rank_;
  statistics counts_;
  verdicts verdicts_;
  logger log_;
  planner planner_;
  call_cache cache_;
  engine engine_;
  message_settings message_settings_;
  operation_list finished_;
  mailbox mailbox_;
  keyed_engine keyed_;
  control_plane control_;
  watchdog watchdog_;
  link_mender mender_;
  std::chrono::milliseconds timeout_;

  phase phase_ = phase::open;
  bool is_listening_ = false;
  std::uint64_t traffic_at_sweep_ = 0;
  /// The data links have begun to discard their input.
  bool is_draining_ = false;
  operation* close_ = nullptr;
  /// Until when a close waits for its data to reach other hosts.
  time_point deliver_by_;
  bool has_warned_of_close_ = false;
  std::shared_ptr<const failure> failure_;
  std::uint64_t incomplete_at_failure_ = 0;
  time_point alarm_ = never;
  time_point last_poll_;
  int awaited_peer_ = -1;
};

}  // namespace rondo::detail
