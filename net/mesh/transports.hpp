#pragma once

#include "net/link/link_factory.hpp"
#include "net/mesh/rank_resources.hpp"

namespace rondo::detail {

/// The ways in which one communicator's links may be made, best first.
class transports {
 public:
  /// Links will carry messages of up to `largest_message` bytes.
  transports(const rank_resources& rank, std::size_t largest_message);

  const std::vector<std::unique_ptr<link_factory>>& for_lane(lane use) const noexcept {
    return use == lane::control ? control_ : data_;
  }

 private:
  std::vector<std::unique_ptr<link_factory>> data_;
  std::vector<std::unique_ptr<link_factory>> control_;
};

}  // namespace rondo::detail
