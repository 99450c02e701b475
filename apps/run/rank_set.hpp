#pragma once

#include "apps/run/deadline.hpp"
#include "apps/run/job.hpp"

#include <poll.h>

#include <span>

namespace rondo_run {

/// A job's ranks, wherever they run. Destroying the set ends those that are left.
class rank_set {
 public:
  virtual ~rank_set() = default;

  // These three may throw what ends the job.
  virtual void start() = 0;
  virtual void signal(int number) = 0;
  /// Takes what `watched` gave, after `poll`. Returns the new failures, earliest first.
  virtual std::vector<failure> update(std::span<const pollfd> events) = 0;

  /// When `update` has work to do.
  virtual std::vector<pollfd> watched() const = 0;
  virtual deadline next_update() const { return {}; }

  virtual int running() const = 0;
  /// No rank runs, and all their output has been passed on.
  virtual bool is_done() const { return running() == 0; }
};

}  // namespace rondo_run
