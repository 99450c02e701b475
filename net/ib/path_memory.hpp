#pragma once

#include <rondo/error.hpp>

#include "net/ib/port_address.hpp"
#include "runtime/os/clock.hpp"

#include <map>
#include <memory>
#include <mutex>
#include <set>

namespace rondo::detail {

/// What trials have shown of the paths from this process's ports to those of its peers. Any thread may use it.
class path_memory {
 public:
  struct outcome {
    /// Empty if the path works.
    std::optional<failure> trouble;
    time_point when;
    /// How many trials in a row have failed.
    int failures = 0;
    bool has_ever_worked = false;
  };

  void record(const port_address& own, const port_address& peer, std::optional<failure> trouble, time_point now);

  /// The latest outcome, unless it is from before `since`. The failure of a path that has worked before is an outage,
  /// and is forgotten after a minute.
  std::optional<outcome> recall(const port_address& own, const port_address& peer, time_point since,
                                time_point now) const;

  /// Whether `own` has failed to reach a port like itself and has never reached any, although another port has.
  bool is_dead_end(const port_address& own) const;

  /// Links that open together take turns at trials, so that each can use what the others have found. Returns null if it
  /// is another's turn. A turn lasts until the result is destroyed, or until it has taken too long.
  std::shared_ptr<void> try_take_turn(time_point now);

 private:
  using path = std::pair<port_address, port_address>;

  mutable std::mutex mutex_;
  std::map<path, outcome> outcomes_;
  std::set<port_address> ports_that_worked_;
  std::set<port_address> ports_that_failed_;
  /// When the present turn began.
  std::weak_ptr<time_point> turn_;
};

}  // namespace rondo::detail
