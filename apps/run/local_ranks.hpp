#pragma once

#include "apps/run/children.hpp"
#include "apps/run/rank_set.hpp"
#include "apps/run/spawn.hpp"

#include <map>

namespace rondo_run {

struct rank_streams {
  unique_fd out;
  unique_fd err;
};

/// Ranks that are this process's children: one for each of `streams`, numbered from `first_rank`.
class local_ranks final : public rank_set {
 public:
  struct ended_rank {
    int rank;
    int wait_status;
  };

  local_ranks(const job& request, int first_rank, const inherited_state& inherited, std::vector<rank_streams> streams)
      : request_(request), first_rank_(first_rank), inherited_(inherited), streams_(std::move(streams)) {}
  ~local_ranks() override { kill_descendants(); }

  void start() override;
  void signal(int number) override;
  std::vector<failure> update(std::span<const pollfd> events) override;
  std::vector<pollfd> watched() const override { return {children_.watched()}; }
  int running() const override { return static_cast<int>(running_.size()); }

  /// As `update`, but it also tells of ranks that succeeded.
  std::vector<ended_rank> reap();

 private:
  void prepare_rank(int index) const;

  const job& request_;
  int first_rank_;
  inherited_state inherited_;
  std::vector<rank_streams> streams_;
  child_watch children_;
  std::map<pid_t, int> running_;
};

}  // namespace rondo_run
