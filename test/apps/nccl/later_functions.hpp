#pragma once

// What NCCL has added since the oldest header that Rondo builds with.

#include <nccl.h>

#include <array>
#include <cstdint>

namespace rondo::test {

struct versioned {
  std::size_t size;
  unsigned magic = 0xcafebeef;
  unsigned version = 23207;
};

struct call_config {
  versioned head{sizeof(call_config)};
  void* ext = nullptr;
  std::array<int, 4> sizes{};
  const char* algorithms = nullptr;
  int force = 1;
  int policy = 0;
  std::uint64_t tag = 0;
  cudaEvent_t launched = nullptr;
};

struct properties {
  versioned head{sizeof(properties)};
  int rank = -1, ranks = -1, cuda_device = -1, nvml_device = -1;
  bool has_device_api = true;
};

struct encryption {
  versioned head{sizeof(encryption)};
  int mode = 0;
  const char* key = nullptr;
};

// Under other names, since a header may declare them with NVIDIA's structs.
ncclResult_t all_reduce_with(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t, cudaStream_t,
                             const call_config*) asm("ncclAllReduceConfig");
ncclResult_t scatter_with(const void*, void*, size_t, ncclDataType_t, int, ncclComm_t, cudaStream_t,
                          const call_config*) asm("ncclScatterConfig");
ncclResult_t query_properties(ncclComm_t, properties*) asm("ncclCommQueryProperties");
ncclResult_t set_encryption(const encryption*) asm("ncclSetEncryption");
ncclResult_t suspend(ncclComm_t, int) asm("ncclCommSuspend");
ncclResult_t get_unique_id(ncclComm_t, ncclUniqueId*) asm("ncclCommGetUniqueId");
ncclResult_t grow(ncclComm_t, int, const ncclUniqueId*, int, ncclComm_t*, ncclConfig_t*) asm("ncclCommGrow");

}  // namespace rondo::test
