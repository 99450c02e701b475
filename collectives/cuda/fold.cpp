#include "collectives/cuda/fold.hpp"

#include "collectives/cuda/fold_kernels.hpp"

namespace rondo::detail {
namespace {

template <std::size_t Capacity>
cudaError_t launch_with_capacity(dtype type, reduction_kind kind, const fold& job, cudaStream_t stream) {
  fold_arguments<Capacity> arguments{job.out, job.count * size_of(type)};
  for (const fold_operand& operand : job.operands) {
    arguments.operands[arguments.operand_count] = operand.data;
    arguments.weights[arguments.operand_count++] = operand.weight;
    arguments.total_weight += operand.weight;
  }
  // These borrow the kernels of other types, which count in bytes.
  if (type == dtype::boolean) {
    const std::optional<reduction_kind> bitwise = bitwise_for_bool(kind);
    if (!bitwise) return cudaErrorInvalidValue;
    type = dtype::uint8;
    kind = *bitwise;
  } else if (type == dtype::complex64 || type == dtype::complex128) {
    if (kind != sum && kind != avg) return cudaErrorInvalidValue;
    type = type == dtype::complex64 ? dtype::float32 : dtype::float64;
  }
  const bool is_partial_integer_mean = kind == avg && !is_floating_point(type) && arguments.total_weight != job.ranks;
  if (is_partial_integer_mean) kind = sum;
  return launch_fold_kernel(static_cast<std::size_t>(type), static_cast<std::size_t>(kind), arguments, stream);
}

}  // namespace

cudaError_t launch_fold(dtype type, reduction_kind kind, const fold& job, cudaStream_t stream) {
  const std::size_t operands = job.operands.size();
  if (operands < 2 || operands > long_fold_capacity) return cudaErrorInvalidValue;
  if (operands <= short_fold_capacity) return launch_with_capacity<short_fold_capacity>(type, kind, job, stream);
  return launch_with_capacity<long_fold_capacity>(type, kind, job, stream);
}

cudaError_t load_folds() {
  const cudaError_t status = load_fold_kernels<short_fold_capacity>();
  return status == cudaSuccess ? load_fold_kernels<long_fold_capacity>() : status;
}

}  // namespace rondo::detail
