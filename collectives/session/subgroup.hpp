#pragma once

#include <rondo/communicator.hpp>

#include "runtime/os/clock.hpp"

namespace rondo::detail {

/// Yields a communicator of these `ranks` of `parent`, in this order. It is like a split, and shares the parent's port,
/// but only its members call it, and the parent may have failed. They all pass the same `name`, under which these ranks
/// have not formed a subgroup before.
future<communicator> async_form_subgroup(const communicator& parent, const std::vector<int>& ranks,
                                         std::string_view name, time_point deadline);

}  // namespace rondo::detail
