#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rondo::detail {

/// The names in a compressed list such as `gpu[007-012,20]-ib,login1`. It may have up to 65,536.
std::vector<std::string> slurm_nodes_in(std::string_view list);

/// Slurm has no store, so every rank works out the same `host:port` from the step's variables.
std::string root_of_slurm_step(unsigned join_number);

}  // namespace rondo::detail
