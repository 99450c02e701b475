#pragma once

#include "net/link/link.hpp"
#include "test/support/random_problem.hpp"

#include <memory>

namespace rondo::test {

/// What a test may do to a pair of in-memory links.
struct cable {
  /// Nothing gets through, not even the news that the other end has closed.
  bool cut = false;
  /// Both ends report that the other is unreachable, as a link that cannot be mended would in the end.
  bool timed_out = false;
  /// What is sent is dropped, as if the sender had been killed just before.
  bool is_muted = false;
  /// Breaks the connection at any byte that has yet to reach the receiver's kernel.
  std::function<void()> reset;
  bool is_reset = false;
};

struct memory_link_pair {
  std::array<std::unique_ptr<detail::link>, 2> ends;
  std::shared_ptr<cable> wire;
};

/// Links that do all that `link` allows, as `random` decides: they hold few messages, delay them, deliver them in
/// pieces, and read a sender's buffer as late as they may.
/// Control links are prompt and roomy, as a socket is for so little traffic. `like_rdma`, they complete on delivery.
memory_link_pair make_memory_links(dice& random, detail::lane use = detail::lane::collective, bool like_rdma = false);

}  // namespace rondo::test
