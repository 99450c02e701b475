#pragma once

#include "apps/run/children.hpp"
#include "apps/run/front.hpp"
#include "apps/run/rank_set.hpp"
#include "apps/run/remote_host.hpp"

namespace rondo_run {

/// Ranks that an agent runs on each host. None starts until every agent is ready.
class remote_ranks final : public rank_set {
 public:
  /// `outputs` has a pipe for each of the job's hosts.
  remote_ranks(const job& request, const inherited_state& inherited, std::vector<unique_fd> outputs,
               const front_link& link)
      : request_(request), inherited_(inherited), outputs_(std::move(outputs)), link_(link) {}
  ~remote_ranks() override;

  void start() override;
  void signal(int number) override;
  std::vector<failure> update(std::span<const pollfd> events) override;
  std::vector<pollfd> watched() const override;
  deadline next_update() const override { return heartbeat_; }
  int running() const override;
  bool is_done() const override;

 private:
  /// The hosts whose process has ended, each with its status from `wait`.
  std::vector<std::pair<remote_host*, int>> reap_hosts();
  void read_from(remote_host& host, std::vector<failure>& failures);
  void handle(remote_host& host, const message& received, std::vector<failure>& failures);
  void handle_exit(remote_host& host, int wait_status, std::vector<failure>& failures);
  void start_if_all_are_ready();
  void forward_input();
  void beat();

  const job& request_;
  inherited_state inherited_;
  std::vector<unique_fd> outputs_;
  front_link link_;
  child_watch children_;
  std::vector<remote_host> hosts_;

  unique_fd input_;
  std::string root_;
  bool has_started_ = false;
  /// Rank 0's agent has asked for input, and has not got it yet.
  bool wants_input_ = false;
  deadline heartbeat_;
  deadline reminder_;
  deadline start_limit_;
};

}  // namespace rondo_run
