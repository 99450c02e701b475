// The calls that ask about communicators, and those that end them.

#include "apps/nccl/api/entry.hpp"
#include "apps/nccl/registry.hpp"

using namespace rondo::nccl;

extern "C" {

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  return guarded(__func__, [&] { pointee(count, "count") = lookup(comm)->formed().core.size(); });
}
RONDO_NCCL_TWIN(ncclCommCount);

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return guarded(__func__, [&] { pointee(rank, "rank") = lookup(comm)->formed().core.rank(); });
}
RONDO_NCCL_TWIN(ncclCommUserRank);

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return guarded(__func__, [&] { pointee(device, "device") = lookup(comm)->settings.device; });
}
RONDO_NCCL_TWIN(ncclCommCuDevice);

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  const char* const function = __func__;
  return guarded(function, [&] {
    ncclResult_t& state = pointee(asyncError, "asyncError");
    const auto asked = lookup(comm);
    state = guarded(function, [&] { return asked->poll() ? ncclInProgress : ncclSuccess; });
  });
}
RONDO_NCCL_TWIN(ncclCommGetAsyncError);

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return groupable(__func__, [&] { return comm != nullptr ? submit_finalize(comm) : ncclSuccess; });
}
RONDO_NCCL_TWIN(ncclCommFinalize);

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return guarded(__func__, [&] {
    // The handle stays valid meanwhile, so that another thread can abort the wait.
    await_goodbye(lookup(comm)->start_closing(), rondo::log_level::warn);
    if (const auto ending = take(comm)) ending->held->stop("destroyed");
  });
}
RONDO_NCCL_TWIN(ncclCommDestroy);

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  return guarded(__func__, [&] { withdraw(comm).held->stop("aborted"); });
}
RONDO_NCCL_TWIN(ncclCommAbort);

ncclResult_t ncclCommRevoke(ncclComm_t comm, int revokeFlags) {
  if (comm == nullptr) return ncclSuccess;
  return guarded(__func__, [&] {
    require(revokeFlags == NCCL_REVOKE_DEFAULT, "{} is no set of revoke flags", revokeFlags);
    lookup(comm)->revoke();
  });
}
RONDO_NCCL_TWIN(ncclCommRevoke);
}

/// The start of `ncclCommProperties_t`. All that follows says which device-side features there are.
struct comm_properties {
  std::size_t size;
  unsigned magic;
  unsigned version;
  int rank;
  int ranks;
  int cuda_device;
  int nvml_device;
};

RONDO_NCCL_EXPORT(ncclResult_t, ncclCommQueryProperties, ncclComm_t comm, comm_properties* props) {
  return guarded("ncclCommQueryProperties", [&] {
    const comm_properties given = pointee(props, "props");
    require(given.magic == config_magic && given.size >= sizeof given,
            "props did not start as NCCL_COMM_PROPERTIES_INITIALIZER");
    const auto asked = lookup(comm);
    const rondo::communicator& core = asked->formed().core;
    std::memset(props, 0, given.size);
    *props = {given.size, given.magic, given.version, core.rank(), core.size(), asked->settings.device, -1};
  });
}
