#pragma once

#include "net/link/link_factory.hpp"
#include "net/link/message_limits.hpp"
#include "net/mesh/rank_resources.hpp"

namespace rondo::detail {

/// The ways in which one communicator's links may be made, best first.
class transports {
 public:
  transports(const rank_resources& rank, const message_limits& limits);

  const std::vector<std::unique_ptr<link_factory>>& for_lane(lane use) const noexcept {
    return use == lane::control ? control_ : data_;
  }
  const std::shared_ptr<shared_path>& path_between(const member& self, const member& peer) const noexcept {
    return self.site == peer.site ? within_site_ : between_sites_;
  }

 private:
  std::shared_ptr<shared_path> within_site_;
  std::shared_ptr<shared_path> between_sites_;
  std::vector<std::unique_ptr<link_factory>> data_;
  std::vector<std::unique_ptr<link_factory>> control_;
};

}  // namespace rondo::detail
