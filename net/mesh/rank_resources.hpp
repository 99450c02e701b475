#pragma once

#include "net/bootstrap/switchboard.hpp"
#include "net/ib/rail_choice.hpp"
#include "net/link/shared_path.hpp"
#include "net/shm/segment.hpp"
#include "runtime/async/spin_policy.hpp"
#include "runtime/log/trace_file.hpp"

namespace rondo::detail {

/// What a rank has once, for all the communicators that descend from one join. Change it on the switchboard's strand.
struct rank_resources {
  /// Opens the trace, so that a bad path fails a join before it bothers other ranks.
  explicit rank_resources(const options& settings);

  /// Learns whom this rank shares its machine with, and how fast its paths are, from a communicator that it is about to
  /// open.
  void learn_from(const roster& job, int rank);

  /// Set once the rank has found its job.
  std::shared_ptr<switchboard> board;
  std::shared_ptr<segment_registry> segments = std::make_shared<segment_registry>();
  std::shared_ptr<shared_path> within_site = std::make_shared<shared_path>();
  std::shared_ptr<shared_path> between_sites = std::make_shared<shared_path>();
  /// Null unless the settings ask for one.
  std::shared_ptr<trace_file> trace;

  /// By this the rank chooses its adapters. It comes from the first communicator, so that splits keep the same ones.
  std::optional<local_position> position;
  /// Gathered over all of this rank's communicators, since the ranks that a split leaves out still compete with it.
  contention rivals;
};

}  // namespace rondo::detail
