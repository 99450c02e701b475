// The version, errors in words, and the log.

#include "apps/nccl/api/entry.hpp"
#include "apps/nccl/log.hpp"
#include "apps/nccl/version.hpp"

using namespace rondo::nccl;

extern "C" {

ncclResult_t ncclGetVersion(int* version) {
  return guarded(__func__, [&] {
    announce_version();
    pointee(version, "version") = NCCL_VERSION(major_version, minor_version, patch_version);
  });
}
RONDO_NCCL_TWIN(ncclGetVersion);

const char* ncclGetErrorString(ncclResult_t result) {
  constexpr int timeout = 8;  // Rondo never returns it, and older headers lack it.
  switch (static_cast<int>(result)) {
    case ncclSuccess: return "no error";
    case ncclUnhandledCudaError: return "unhandled CUDA error (see ncclGetLastError, or set NCCL_DEBUG=WARN)";
    case ncclSystemError: return "system error (see ncclGetLastError, or set NCCL_DEBUG=WARN)";
    case ncclInternalError: return "internal error in Rondo (see ncclGetLastError, or set NCCL_DEBUG=WARN)";
    case ncclInvalidArgument: return "invalid argument (see ncclGetLastError, or set NCCL_DEBUG=WARN)";
    case ncclInvalidUsage: return "invalid usage (see ncclGetLastError, or set NCCL_DEBUG=WARN)";
    case ncclRemoteError:
      return "a rank died, left, aborted or cannot be reached (see ncclGetLastError, or set NCCL_DEBUG=WARN)";
    case ncclInProgress: return "in progress";
    case timeout: return "timed out";
    default: return "unknown result code";
  }
}
RONDO_NCCL_TWIN(ncclGetErrorString);

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_error(); }
RONDO_NCCL_TWIN(ncclGetLastError);
}

// Later headers make this name a macro.
#undef ncclResetDebugInit
RONDO_NCCL_EXPORT(void, ncclResetDebugInit) { guarded("ncclResetDebugInit", reload_log); }
