// What Rondo cannot do. Programs that name these still link and load, and each call says why it fails.

#include "apps/nccl/api/entry.hpp"

namespace {

ncclResult_t unsupported(const char* function, const char* what) noexcept {
  return rondo::nccl::groupable(function, [&]() -> ncclResult_t {
    rondo::nccl::refuse(fmt::format("{} are not supported by Rondo's libnccl", what));
  });
}

}  // namespace

/// The start of `ncclEncryptionConfig_t`. Mode 0 is plain text.
struct encryption_config {
  std::size_t size;
  unsigned magic;
  unsigned version;
  int mode;
};

/// `ncclTeam_t`.
struct team {
  int size;
  int rank;
  int stride;
};

extern "C" {

ncclResult_t ncclCommWindowRegister(ncclComm_t /*comm*/, void* /*buff*/, size_t /*size*/, ncclWindow_t* win,
                                    int /*winFlags*/) {
  if (win != nullptr) *win = nullptr;
  return unsupported(__func__, "windows");
}
RONDO_NCCL_TWIN(ncclCommWindowRegister);

ncclResult_t ncclCommWindowDeregister(ncclComm_t /*comm*/, ncclWindow_t /*win*/) {
  return unsupported(__func__, "windows");
}
RONDO_NCCL_TWIN(ncclCommWindowDeregister);

// As with NCCL, it ends the group, and runs none of it.
ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t* /*simInfo*/) {
  const ncclResult_t ended = rondo::nccl::guarded(__func__, rondo::nccl::discard_group);
  return ended == ncclSuccess ? unsupported(__func__, "estimates of time") : ended;
}
RONDO_NCCL_TWIN(ncclGroupSimulateEnd);
}

RONDO_NCCL_EXPORT(ncclResult_t, ncclSetEncryption, const encryption_config* config) {
  const char* const function = "ncclSetEncryption";
  const ncclResult_t checked = rondo::nccl::guarded(function, [&] {
    rondo::nccl::require(config != nullptr && config->magic == rondo::nccl::config_magic,
                         "the config did not start as NCCL_ENCRYPTION_CONFIG_INITIALIZER");
  });
  return checked != ncclSuccess || config->mode == 0 ? checked : unsupported(function, "encrypted connections");
}

// These never look at their arguments, and C lets a function ignore them.
#define RONDO_NCCL_UNSUPPORTED(name, what) \
  RONDO_NCCL_EXPORT(ncclResult_t, name) { return unsupported(#name, what); }

RONDO_NCCL_UNSUPPORTED(ncclCommSuspend, "suspended communicators")
RONDO_NCCL_UNSUPPORTED(ncclCommResume, "suspended communicators")

RONDO_NCCL_UNSUPPORTED(ncclCommMemStats, "memory statistics")

RONDO_NCCL_UNSUPPORTED(ncclPutSignal, "one-sided operations")
RONDO_NCCL_UNSUPPORTED(ncclSignal, "one-sided operations")
RONDO_NCCL_UNSUPPORTED(ncclWaitSignal, "one-sided operations")

RONDO_NCCL_UNSUPPORTED(ncclWinGetUserPtr, "windows")

RONDO_NCCL_UNSUPPORTED(ncclParamBind, "NCCL's parameters")
RONDO_NCCL_UNSUPPORTED(ncclParamGet, "NCCL's parameters")
RONDO_NCCL_UNSUPPORTED(ncclParamGetI8, "NCCL's parameters")
RONDO_NCCL_UNSUPPORTED(ncclParamGetI16, "NCCL's parameters")
RONDO_NCCL_UNSUPPORTED(ncclParamGetI32, "NCCL's parameters")
RONDO_NCCL_UNSUPPORTED(ncclParamGetI64, "NCCL's parameters")
RONDO_NCCL_UNSUPPORTED(ncclParamGetU8, "NCCL's parameters")
RONDO_NCCL_UNSUPPORTED(ncclParamGetU16, "NCCL's parameters")
RONDO_NCCL_UNSUPPORTED(ncclParamGetU32, "NCCL's parameters")
RONDO_NCCL_UNSUPPORTED(ncclParamGetU64, "NCCL's parameters")
RONDO_NCCL_UNSUPPORTED(ncclParamGetStr, "NCCL's parameters")
RONDO_NCCL_UNSUPPORTED(ncclParamGetParameter, "NCCL's parameters")
RONDO_NCCL_UNSUPPORTED(ncclParamGetAllParameterKeys, "NCCL's parameters")
RONDO_NCCL_EXPORT(void, ncclParamDumpAll) { unsupported("ncclParamDumpAll", "NCCL's parameters"); }

// From nccl_device.h.
RONDO_NCCL_UNSUPPORTED(ncclDevCommCreate, "device-side communicators")
RONDO_NCCL_UNSUPPORTED(ncclDevCommDestroy, "device-side communicators")
RONDO_NCCL_UNSUPPORTED(ncclLsaBarrierCreateRequirement, "device-side communicators")
RONDO_NCCL_UNSUPPORTED(ncclGinBarrierCreateRequirement, "device-side communicators")
RONDO_NCCL_UNSUPPORTED(ncclGinInboxA2ACreateRequirement, "device-side communicators")
RONDO_NCCL_UNSUPPORTED(ncclGinOutboxCreateRequirement, "device-side communicators")
RONDO_NCCL_UNSUPPORTED(ncclLLA2ACreateRequirement, "device-side communicators")

RONDO_NCCL_UNSUPPORTED(ncclGetPeerDevicePointer, "windows")
RONDO_NCCL_UNSUPPORTED(ncclGetLsaDevicePointer, "windows")
RONDO_NCCL_UNSUPPORTED(ncclGetMultimemDevicePointer, "windows")
RONDO_NCCL_UNSUPPORTED(ncclGetLsaMultimemDevicePointer, "windows")
RONDO_NCCL_UNSUPPORTED(ncclGetPeerDeviceLeInfo, "windows")
RONDO_NCCL_UNSUPPORTED(ncclGetCftDeviceLeInfo, "windows")
RONDO_NCCL_UNSUPPORTED(ncclGetMultimemDeviceLeInfo, "windows")

// These have no way to return an error, so they yield an empty team or -1, and set the last error.
#define RONDO_NCCL_NO_ANSWER(result, name, value)    \
  RONDO_NCCL_EXPORT(result, name) {                  \
    unsupported(#name, "device-side communicators"); \
    return value;                                    \
  }

RONDO_NCCL_NO_ANSWER(team, ncclTeamWorld, {})
RONDO_NCCL_NO_ANSWER(team, ncclTeamLsa, {})
RONDO_NCCL_NO_ANSWER(team, ncclTeamRail, {})
RONDO_NCCL_NO_ANSWER(team, ncclTeamCft, {})
RONDO_NCCL_NO_ANSWER(team, ncclTeamCftMultimem, {})
RONDO_NCCL_NO_ANSWER(int, ncclTeamRankToWorld, -1)
RONDO_NCCL_NO_ANSWER(int, ncclTeamRankToLsa, -1)
RONDO_NCCL_NO_ANSWER(int, ncclLLA2ACalcSlots, -1)
