#include "collectives/cuda/fold_elements.cuh"
#include "collectives/cuda/fold_kernels.hpp"
#include "collectives/cuda/fold_packets.cuh"

#include <algorithm>
#include <array>

namespace rondo::detail {
namespace folding {
namespace {

constexpr unsigned block_threads = 256;
/// Many times what a multiprocessor holds at once, so that few of them idle at the end.
constexpr std::size_t blocks_per_multiprocessor = 64;

template <class Fold, std::size_t Capacity>
__device__ packet fold_packet(const fold_arguments<Capacity>& job, std::size_t at, unsigned bytes) {
  using format = typename Fold::format;
  using elements = packet_of<typename format::stored>;
  Fold folds[elements::size];  // NOLINT(*-avoid-c-arrays)

  // Both loads are under way before either is needed.
  const packet first_packet = load_packet(job.operands[0] + at, bytes);
  packet next_packet = load_packet(job.operands[1] + at, bytes);
  const auto first = same_bits<elements>(first_packet);
#pragma unroll
  for (unsigned i = 0; i < elements::size; ++i) folds[i].start(format::widen(first.at[i]), job.weights[0]);
#pragma unroll 1
  for (unsigned operand = 1;;) {
    const auto next = same_bits<elements>(next_packet);
#pragma unroll
    for (unsigned i = 0; i < elements::size; ++i) folds[i].add(format::widen(next.at[i]), job.weights[operand]);
    if (++operand == job.operand_count) break;
    next_packet = load_packet(job.operands[operand] + at, bytes);
  }

  elements result;
#pragma unroll
  for (unsigned i = 0; i < elements::size; ++i) result.at[i] = format::narrow(folds[i].finish(job.total_weight));
  return same_bits<packet>(result);
}

/// Packets start `lead` bytes before the data, so the first may be short, as may the last.
template <class Fold, std::size_t Capacity>
__global__ void __launch_bounds__(block_threads)
    fold_packets(const __grid_constant__ fold_arguments<Capacity> job, unsigned lead) {
  const std::size_t stride = std::size_t{gridDim.x} * block_threads * sizeof(packet);
  const std::size_t thread = std::size_t{blockIdx.x} * block_threads + threadIdx.x;
  for (std::size_t start = thread * sizeof(packet); start < lead + job.bytes; start += stride) {
    const std::size_t at = start == 0 ? 0 : start - lead;
    const std::size_t end = start + sizeof(packet) - lead;
    const auto bytes = static_cast<unsigned>((end < job.bytes ? end : job.bytes) - at);
    store_packet(fold_packet<Fold>(job, at, bytes), job.out + at, bytes);
  }
}

template <std::size_t Capacity>
struct kernel_table {
  using kernel = void (*)(fold_arguments<Capacity>, unsigned);

  struct row {
    std::size_t element_size;
    /// In the order of `reduction_kind`.
    std::array<kernel, 8> kernels;
  };

  template <class Format, operation Operation>
  static kernel left() {
    return fold_packets<left_fold<Format, Operation>, Capacity>;
  }

  template <class T>
  static row integer() {
    // Unsigned lanes wrap, and give signed types the right bits too.
    using wrapping = native_format<std::make_unsigned_t<T>>;
    using bytes = native_format<std::uint8_t>;
    return {
        sizeof(T),
        {left<wrapping, operation::sum>(), left<wrapping, operation::prod>(), left<native_format<T>, operation::min>(),
         left<native_format<T>, operation::max>(), fold_packets<integer_mean<T>, Capacity>,
         left<bytes, operation::bit_and>(), left<bytes, operation::bit_or>(), left<bytes, operation::bit_xor>()}};
  }

  template <class Format>
  static row floating() {
    return {sizeof(typename Format::stored),
            {left<Format, operation::sum>(), left<Format, operation::prod>(), left<Format, operation::min>(),
             left<Format, operation::max>(), fold_packets<weighted_mean<Format>, Capacity>}};
  }

  /// In the order of `dtype`, up to the last with kernels of its own. The empty one is for `opaque`.
  std::array<row, 15> rows{integer<std::int8_t>(),
                           integer<std::uint8_t>(),
                           integer<std::int32_t>(),
                           integer<std::uint32_t>(),
                           integer<std::int64_t>(),
                           integer<std::uint64_t>(),
                           floating<float16_format>(),
                           floating<bfloat16_format>(),
                           floating<native_format<float>>(),
                           floating<native_format<double>>(),
                           row{},
                           floating<float8_format<e4m3_codec>>(),
                           floating<float8_format<e5m2_codec>>(),
                           integer<std::int16_t>(),
                           integer<std::uint16_t>()};
};

cudaError_t size_grid(std::size_t bytes, dim3& grid) {
  int device = 0;
  int multiprocessors = 0;
  if (const cudaError_t status = cudaGetDevice(&device)) return status;
  const cudaError_t status = cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
  constexpr std::size_t block_bytes = block_threads * sizeof(packet);
  grid = dim3(std::min((bytes + block_bytes - 1) / block_bytes, multiprocessors * blocks_per_multiprocessor));
  return status;
}

}  // namespace
}  // namespace folding

template <std::size_t Capacity>
cudaError_t launch_fold_kernel(std::size_t type, std::size_t kind, const fold_arguments<Capacity>& job,
                               cudaStream_t stream) {
  static const folding::kernel_table<Capacity> table;
  if (type >= table.rows.size()) return cudaErrorInvalidValue;
  const auto& row = table.rows[type];
  if (kind >= row.kernels.size() || row.kernels[kind] == nullptr) return cudaErrorInvalidValue;
  if (job.bytes == 0) return cudaSuccess;

  // Packets are aligned as the output is, unless that would cut elements in two.
  const auto out = reinterpret_cast<std::uintptr_t>(job.out);
  const unsigned lead = out % row.element_size == 0 ? out % sizeof(folding::packet) : 0;
  cudaLaunchConfig_t config{};
  config.blockDim = dim3(folding::block_threads);
  config.stream = stream;
  if (const cudaError_t status = folding::size_grid(lead + job.bytes, config.gridDim)) return status;
  return cudaLaunchKernelEx(&config, row.kernels[kind], job, lead);
}

template <std::size_t Capacity>
cudaError_t load_fold_kernels() {
  for (const auto& row : folding::kernel_table<Capacity>().rows) {
    for (const auto kernel : row.kernels) {
      // Asking about a kernel loads it.
      cudaFuncAttributes unused{};
      if (kernel == nullptr) continue;
      if (const cudaError_t status = cudaFuncGetAttributes(&unused, reinterpret_cast<const void*>(kernel)))
        return status;
    }
  }
  return cudaSuccess;
}

template cudaError_t load_fold_kernels<short_fold_capacity>();
template cudaError_t load_fold_kernels<long_fold_capacity>();
template cudaError_t launch_fold_kernel(std::size_t, std::size_t, const fold_arguments<short_fold_capacity>&,
                                        cudaStream_t);
template cudaError_t launch_fold_kernel(std::size_t, std::size_t, const fold_arguments<long_fold_capacity>&,
                                        cudaStream_t);

}  // namespace rondo::detail
