#include "apps/nccl/operation.hpp"

#include <rondo/cuda.hpp>

#include "apps/nccl/scale.hpp"
#include "apps/nccl/status.hpp"

#include <algorithm>

namespace rondo::nccl {
namespace {

constexpr std::size_t most_elements = std::size_t{1} << 48U;

reduction_kind reduction_for(ncclRedOp_t op) {
  constexpr std::array kinds{sum, prod, max, min, avg};
  return kinds.at(op);
}

// How many blocks a rank reads, and how many it writes.
std::pair<int, int> blocks_of(verb kind, bool is_root, int size) {
  const int at_root = is_root ? 1 : 0;
  switch (kind) {
    case verb::all_reduce: return {1, 1};
    case verb::broadcast: return {at_root, 1};
    case verb::reduce: return {1, at_root};
    case verb::reduce_scatter: return {size, 1};
    case verb::all_gather: return {1, size};
    case verb::gather: return {1, at_root * size};
    case verb::scatter: return {at_root * size, 1};
    case verb::all_to_all: return {size, size};
    case verb::send: return {1, 0};
    case verb::recv: break;
  }
  return {0, 1};
}

void refuse_capture(cudaStream_t stream) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &capture), "cudaStreamIsCapturing");
  require(capture == cudaStreamCaptureStatusNone, "the stream is being captured, and CUDA graphs are not supported");
}

void finish_work_on(cudaStream_t stream) {
  refuse_capture(stream);
  check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
}

}  // namespace

dtype dtype_for(ncclDataType_t type) {
  constexpr std::array types{dtype::int8,    dtype::uint8,    dtype::int32,       dtype::uint32,
                             dtype::int64,   dtype::uint64,   dtype::float16,     dtype::float32,
                             dtype::float64, dtype::bfloat16, dtype::float8_e4m3, dtype::float8_e5m2};
  require(static_cast<std::size_t>(type) < types.size(), "{} is no data type", static_cast<int>(type));
  return types.at(type);
}

operation::operation(const arguments& given, int rank, int size, int device, std::optional<multiplier> factor)
    : given_(given),
      device_(device),
      type_(dtype_for(given.type)),
      factor_(factor),
      reduction_(factor ? sum : reduction_for(given.op)) {
  const bool is_message = given.verb == verb::send || given.verb == verb::recv;
  require(given.rank >= 0 && given.rank < size, "the {} is {}, but ranks go from 0 to {}", is_message ? "peer" : "root",
          given.rank, size - 1);
  require(given.count < most_elements / size, "a count of {} is too large", given.count);
  require(!factor || factor->type == given.type, "the pre-multiplied sum was made for another data type");

  const auto [reads, writes] = blocks_of(given.verb, given.rank == rank, size);
  input_count_ = reads * given.count;
  output_count_ = writes * given.count;
  if (input_count_ == 0) given_.input = nullptr;
  if (output_count_ == 0) given_.output = nullptr;
  require(given_.input != nullptr || input_count_ == 0, "the send buffer is null");
  require(given_.output != nullptr || output_count_ == 0, "the receive buffer is null");

  const std::array kinds{memory_at(given_.input, device), memory_at(given_.output, device)};
  memory_ = std::ranges::max(kinds);
  const bool has_pageable =
      (input_count_ != 0 && kinds[0] == memory::pageable) || (output_count_ != 0 && kinds[1] == memory::pageable);
  require(memory_ != memory::device || !has_pageable, "one buffer is device memory, but a device cannot see the other");
}

void operation::add_to(group& calls) {
  // The host does the work on host memory, but the stream may not be done with that.
  if (memory_ == memory::pinned || (memory_ == memory::pageable && reaches_pageable_memory(device_)))
    finish_work_on(given_.stream);
  if (given_.launched != nullptr) check(cudaEventRecord(given_.launched, given_.stream), "cudaEventRecord");
  if (factor_ && input_count_ != 0) premultiply();
  const device_stream stream = memory_ == memory::device ? cuda::stream(given_.stream) : device_stream();
  const const_buffer_view input(given_.input, input_count_, type_, stream);
  const buffer_view output(given_.output, output_count_, type_, stream);
  switch (given_.verb) {
    case verb::all_reduce: calls.all_reduce(input, output, reduction_); break;
    case verb::broadcast: calls.broadcast(input, output, given_.rank); break;
    case verb::reduce: calls.reduce(input, output, reduction_, given_.rank); break;
    case verb::reduce_scatter: calls.reduce_scatter(input, output, reduction_); break;
    case verb::all_gather: calls.all_gather(input, output); break;
    case verb::gather: calls.gather(input, output, given_.rank); break;
    case verb::scatter: calls.scatter(input, output, given_.rank); break;
    case verb::all_to_all: calls.all_to_all(input, output); break;
    case verb::send: calls.send(input, given_.rank); break;
    case verb::recv: calls.recv(output, given_.rank); break;
  }
}

// Replaces the input with its products.
void operation::premultiply() {
  const bool on_device = memory_ == memory::device;
  if (on_device) refuse_capture(given_.stream);
  scaling job{given_.type, given_.input, room_for_products(), input_count_, factor_->address, factor_->value};

  const memory factor_memory = memory_at(job.late_factor, device_);
  if (job.late_factor != nullptr && factor_memory == memory::pageable) {
    if (reaches_pageable_memory(device_)) finish_work_on(given_.stream);
    std::memcpy(&job.factor, std::exchange(job.late_factor, nullptr), size_of(type_));
  } else if (job.late_factor != nullptr && !on_device) {
    finish_work_on(given_.stream);
    check(cudaMemcpy(&job.factor, std::exchange(job.late_factor, nullptr), size_of(type_), cudaMemcpyDefault),
          "cudaMemcpy");
  }

  if (on_device) {
    check(launch_scale(job, given_.stream), "launching the pre-multiplication");
  } else {
    scale_on_host(job);
  }
  given_.input = job.output;
}

// The output will do if it is as large as the input, and does not straddle it.
void* operation::room_for_products() {
  const std::size_t bytes = input_count_ * size_of(type_);
  const auto from = reinterpret_cast<std::uintptr_t>(given_.input);
  const auto to = reinterpret_cast<std::uintptr_t>(given_.output);
  const std::size_t distance = std::max(from, to) - std::min(from, to);
  if (output_count_ == input_count_ && (distance == 0 || distance >= bytes)) return given_.output;
  if (memory_ == memory::device) {
    products_ = allocate_for_stream(bytes, given_.stream);
  } else {
    products_ = std::make_unique_for_overwrite<std::byte[]>(bytes);  // NOLINT(*-avoid-c-arrays)
  }
  return products_.get();
}

}  // namespace rondo::nccl
