#pragma once

#include <rondo/group.hpp>

#include "apps/nccl/device.hpp"

#include <nccl.h>

#include <optional>

namespace rondo::nccl {

/// Throws for a type that Rondo lacks.
dtype dtype_for(ncclDataType_t type);

/// What a pre-multiplied sum multiplies by.
struct multiplier {
  ncclDataType_t type;
  /// To be read when the operation runs. If null, `value` begins with the bytes.
  const void* address = nullptr;
  std::uint64_t value = 0;
};

enum class verb { all_reduce, broadcast, reduce, reduce_scatter, all_gather, gather, scatter, all_to_all, send, recv };

/// The arguments of a collective, a send or a receive.
struct arguments {
  nccl::verb verb;
  const void* input = nullptr;
  void* output = nullptr;
  /// Of one rank's block.
  std::size_t count = 0;
  ncclDataType_t type = ncclUint8;
  ncclRedOp_t op = ncclSum;
  /// The root, or the peer.
  int rank = 0;
  cudaStream_t stream = nullptr;
  /// If not null, it is recorded on the stream just before the operation.
  cudaEvent_t launched = nullptr;
};

/// One such call, checked. It must outlive the group that it was added to, whose input it may own.
class operation {
 public:
  /// There is a `factor` if `given.op` is a pre-multiplied sum.
  operation(const arguments& given, int rank, int size, int device, std::optional<multiplier> factor);

  /// The communicator's device must be the current one.
  void add_to(group& calls);

 private:
  void premultiply();
  void* room_for_products();

  arguments given_;
  int device_;
  dtype type_;
  std::optional<multiplier> factor_;
  reduction_kind reduction_;
  std::size_t input_count_ = 0;
  std::size_t output_count_ = 0;
  memory memory_ = memory::pageable;
  std::shared_ptr<void> products_;
};

}  // namespace rondo::nccl
