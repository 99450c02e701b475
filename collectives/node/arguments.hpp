#pragma once

#include <rondo/detail/request.hpp>

#include "collectives/engine/operation.hpp"

namespace rondo::detail {

/// Fills in what `op` is to do, from a call on `rank` of `size`. Throws `invalid_argument`, saying what is wrong.
void interpret(request& call, int rank, int size, operation& op);

}  // namespace rondo::detail
