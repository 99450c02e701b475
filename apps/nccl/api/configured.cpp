// The collectives that take a config, since NCCL 2.31.

#include "apps/nccl/api/entry.hpp"

namespace rondo::nccl {

/// `ncclCollConfig_t`. Later versions only add to its end.
struct call_config {
  std::size_t size;
  unsigned magic;
  unsigned version;
  const void* extensions;
  std::array<int, 4> kernel_sizes;
  const char* algorithms;
  int insists_on_algorithms;
  int kernel_policy;
  std::uint64_t profiler_tag;
  /// Since 2.32.
  cudaEvent_t launched;
};

namespace {

ncclResult_t call_with(const call_config* config, const char* function, ncclComm_t handle, arguments given) noexcept {
  return groupable(function, [&] {
    if (config == nullptr) return submit(handle, given);
    require(config->magic == config_magic && config->size >= offsetof(call_config, launched),
            "the config did not start as NCCL_COLLCONFIG_INITIALIZER");
    const std::string_view algorithms = config->algorithms != nullptr ? config->algorithms : "";
    require(algorithms.empty() || config->insists_on_algorithms == 0,
            "algSelection is {}, but NCCL's algorithms are not supported: see RONDO_ALGORITHM", algorithms);
    if (config->size >= sizeof(call_config)) given.launched = config->launched;
    return submit(handle, given);
  });
}

}  // namespace

RONDO_NCCL_EXPORT(ncclResult_t, ncclAllReduceConfig, const void* input, void* output, size_t count, ncclDataType_t type,
                  ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream, const call_config* config) {
  return call_with(config, "ncclAllReduceConfig", comm, {verb::all_reduce, input, output, count, type, op, 0, stream});
}

RONDO_NCCL_EXPORT(ncclResult_t, ncclReduceConfig, const void* input, void* output, size_t count, ncclDataType_t type,
                  ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream, const call_config* config) {
  return call_with(config, "ncclReduceConfig", comm, {verb::reduce, input, output, count, type, op, root, stream});
}

RONDO_NCCL_EXPORT(ncclResult_t, ncclReduceScatterConfig, const void* input, void* output, size_t count,
                  ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream,
                  const call_config* config) {
  return call_with(config, "ncclReduceScatterConfig", comm,
                   {verb::reduce_scatter, input, output, count, type, op, 0, stream});
}

RONDO_NCCL_EXPORT(ncclResult_t, ncclBroadcastConfig, const void* input, void* output, size_t count, ncclDataType_t type,
                  int root, ncclComm_t comm, cudaStream_t stream, const call_config* config) {
  return call_with(config, "ncclBroadcastConfig", comm,
                   {verb::broadcast, input, output, count, type, ncclSum, root, stream});
}

RONDO_NCCL_EXPORT(ncclResult_t, ncclAllGatherConfig, const void* input, void* output, size_t count, ncclDataType_t type,
                  ncclComm_t comm, cudaStream_t stream, const call_config* config) {
  return call_with(config, "ncclAllGatherConfig", comm,
                   {verb::all_gather, input, output, count, type, ncclSum, 0, stream});
}

RONDO_NCCL_EXPORT(ncclResult_t, ncclAlltoAllConfig, const void* input, void* output, size_t count, ncclDataType_t type,
                  ncclComm_t comm, cudaStream_t stream, const call_config* config) {
  return call_with(config, "ncclAlltoAllConfig", comm,
                   {verb::all_to_all, input, output, count, type, ncclSum, 0, stream});
}

RONDO_NCCL_EXPORT(ncclResult_t, ncclGatherConfig, const void* input, void* output, size_t count, ncclDataType_t type,
                  int root, ncclComm_t comm, cudaStream_t stream, const call_config* config) {
  return call_with(config, "ncclGatherConfig", comm, {verb::gather, input, output, count, type, ncclSum, root, stream});
}

RONDO_NCCL_EXPORT(ncclResult_t, ncclScatterConfig, const void* input, void* output, size_t count, ncclDataType_t type,
                  int root, ncclComm_t comm, cudaStream_t stream, const call_config* config) {
  return call_with(config, "ncclScatterConfig", comm,
                   {verb::scatter, input, output, count, type, ncclSum, root, stream});
}

}  // namespace rondo::nccl
