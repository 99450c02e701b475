#pragma once

// Each thread has a batch: the calls since its outermost ncclGroupStart. A call outside a group is a batch of one.

#include "apps/nccl/operation.hpp"

#include <functional>

namespace rondo::nccl {

class comm;
class shared_context;

/// A communicator that a batch is to make.
struct creation {
  std::shared_ptr<shared_context> loop;
  std::shared_ptr<comm> made;
  /// Starts its formation.
  std::function<void()> begin;
  /// Gets its handle at once, and null if it is not made after all. Null for a rank that a split leaves out.
  ncclComm_t* handle;
  bool blocking;
};

void open_group();
/// Ending the outermost group runs the batch. The result is a success, or `ncclInProgress`.
ncclResult_t close_group();
/// Closes a group, and drops what it holds.
void discard_group();
/// Makes the open group, if there is one, end with the exception in flight and run nothing.
void spoil_group() noexcept;

/// These run the batch unless a group is open.
ncclResult_t submit(ncclComm_t handle, const arguments& given);
ncclResult_t submit(std::vector<creation> creations);
ncclResult_t submit_finalize(ncclComm_t handle);

}  // namespace rondo::nccl
