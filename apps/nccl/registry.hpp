#pragma once

// The process's communicators, by their handles.

#include "apps/nccl/comm.hpp"

namespace rondo::nccl {

/// What a handle keeps alive.
struct comm_entry {
  std::shared_ptr<shared_context> loop;
  std::shared_ptr<comm> held;
};

ncclComm_t publish(comm_entry made);

/// These two throw for a handle that is null, stale or the parent process's. The result keeps the context too, which
/// another thread's abort would otherwise end in the middle of a call.
std::shared_ptr<comm> lookup(ncclComm_t handle);
comm_entry withdraw(ncclComm_t handle);

/// Empty for such a handle.
std::optional<comm_entry> take(ncclComm_t handle);

}  // namespace rondo::nccl
