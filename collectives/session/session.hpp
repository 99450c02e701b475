#pragma once

#include <rondo/communicator.hpp>

#include "collectives/node/node.hpp"
#include "collectives/session/call_table.hpp"
#include "collectives/session/device_check.hpp"
#include "collectives/session/timeline.hpp"
#include "collectives/session/waiter_list.hpp"
#include "net/mesh/mesh.hpp"
#include "runtime/async/fair_mutex.hpp"
#include "runtime/async/poller.hpp"
#include "runtime/os/process.hpp"

namespace rondo::detail {

/// The core of a communicator: it gives a `node` its calls, its links, its clock and its turns on the `io_context`.
/// One mutex serialises all that. Whatever could call back in happens after it has been released, and queries do
/// without it.
class session final : public io_core,
                      public poller::client,
                      public lobby::observer,
                      public std::enable_shared_from_this<session> {
 public:
  session(std::shared_ptr<rank_resources> resources, std::shared_ptr<const roster> job, int rank);

  /// Starts the session. `links` opens the links that the node asks for, and hands them to `receiver`.
  communicator open(const std::shared_ptr<mesh>& links, std::shared_ptr<mesh::client> receiver);
  static session& of(const communicator& handle) { return static_cast<session&>(*handle.owner()); }
  /// What a join, a split or a recovery yields if it fails.
  static communicator failed_communicator(const failure& why);
  static void refuse(completion<communicator> done, const failure& why) { done.fail(why, failed_communicator(why)); }
  /// Why no new communicator can be formed from one that has no `resources()`.
  static failure without_resources() {
    return {errc::closed, "the communicator is closed, or has had its one recovery or admission"};
  }

  // These never wait for the engine.
  int rank() const noexcept { return rank_; }
  const std::shared_ptr<const roster>& job() const noexcept { return job_; }
  const std::shared_ptr<segment_registry>& segments() const noexcept { return segments_; }
  const message_limits& limits() const noexcept { return node_.limits(); }
  bool is_open() const noexcept { return is_open_; }
  std::optional<failure> fault() const;
  rondo::stats stats() const;
  int applicants() const noexcept { return has_resources_ ? lobby_->size() : 0; }
  /// Set before the communicator reaches its user.
  std::optional<recovery>& origin() noexcept { return origin_; }

  /// Null once the communicator has closed, or its context is gone.
  std::shared_ptr<rank_resources> resources();
  /// Only one successor can be chosen, so whoever sets out to do that takes the resources.
  std::shared_ptr<rank_resources> take_resources();
  /// As those of `node`.
  std::uint64_t first_incomplete();
  std::uint64_t calls();

  /// Returns an empty future if the call has succeeded already.
  future<void> start(request& what);
  void start(request& what, completion<> done);
  /// For a receive that yields a value, and that its caller cancels by `id`.
  void start_receive(request& what, completion<> done, const void* id);
  void start_group(std::span<request> all, const call_options& shared, completion<> done);
  void wait_failure(completion<> done);
  void wait_applicant(completion<> done);
  void cancel(const void* id, cancel_reason reason) noexcept override;
  /// As `node::abort`.
  void abort(std::string_view action, errc code = errc::aborted) noexcept;
  void abort(failure diagnosis) noexcept;
  /// The communicator is being destroyed.
  void release() noexcept;

  /// As those of `node`.
  void install(link_id id, std::unique_ptr<link> opened, std::string reason, bool is_bridge,
               std::optional<std::uint32_t> generation);
  void could_not_open(link_id id, const failure& cause, bool vital);
  void add_stream(link_id id, std::uint32_t generation, int number, byte_stream connection);
  void renew(link_id id);
  void redial_failed(link_id id, std::uint32_t generation, const failure& cause);
  /// The device that it serves. If there is none yet, and the node is not over, it is what `attach` returns.
  std::shared_ptr<accelerator> device(const std::function<std::shared_ptr<accelerator>(link_table&)>& attach = {});

  void wake(poller::event cause) override;

 private:
  struct deferred_actions;
  using lock = std::unique_lock<fair_mutex>;

  void shutdown() noexcept override;
  void applicant_arrived() override;
  void refuse_forked_child() const;

  template <class Work>
  void locked(Work work) noexcept;
  template <class Work>
  void locked(lock held, Work work) noexcept;
  void settle(deferred_actions& after);
  void drop_resources(deferred_actions& after);

  template <class MakeCompletion>
  bool start_one(request& what, MakeCompletion make_completion);
  void submit(request& what, completion<> done, const device_check& checked, deferred_actions& after,
              const void* id = nullptr);
  std::shared_ptr<const failure> refusal_of(const device_check& checked) const;
  std::shared_ptr<const failure> why_over() const;
  void set_options(call_table::call& op, const request& what, time_point now) const;
  time_point poll_briefly(time_point now);
  void take_turn(time_point now);
  enum class lanes : std::uint8_t { control, data, messages_and_keys };
  bool arm(lanes which);

  const int rank_;
  const std::shared_ptr<const roster> job_;
  const std::shared_ptr<segment_registry> segments_;
  const std::shared_ptr<lobby> lobby_;
  const std::chrono::milliseconds timeout_;
  const home_process home_;
  std::optional<recovery> origin_;

  // Copies of what the mutex guards, for the queries.
  std::atomic<bool> is_open_ = true;
  std::atomic<const failure*> fault_ = nullptr;
  std::atomic<bool> has_resources_ = true;

  completion_queue completions_;

  fair_mutex mutex_;
  std::shared_ptr<rank_resources> resources_;
  std::shared_ptr<mesh> mesh_;
  node node_;
  call_table calls_;
  waiter_list failure_waiters_, applicant_waiters_;
  /// Empty once the node has ended.
  std::optional<poller> poller_;
  const brief_wait wait_briefly_ = [this](int earlier) { return poller_->wait_briefly(earlier); };
  /// Empty unless there is a trace, and once the node has ended.
  std::optional<timeline> timeline_;
  bool is_asleep_ = false;
  /// Whether the event loop of a `rondo::context` counts this session among the busy ones.
  bool is_busy_ = false;
  bool is_shut_down_ = false;
  std::optional<std::stop_callback<std::function<void()>>> on_abort_flag_;
};

}  // namespace rondo::detail
