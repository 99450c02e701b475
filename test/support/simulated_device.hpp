#pragma once

#include "collectives/engine/accelerator.hpp"
#include "test/support/random_problem.hpp"

namespace rondo::test {

/// A GPU whose memory is the host's. It does each job some polls after it was started, and reads its operands only
/// then.
std::shared_ptr<detail::accelerator> make_simulated_device(dice& random);

}  // namespace rondo::test
