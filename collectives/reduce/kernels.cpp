#include "collectives/reduce/kernels.hpp"

#include "runtime/os/simd_targets.hpp"

// Highway includes this file again for each instruction set, each time in a namespace of its own.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "collectives/reduce/kernels.cpp"
#include <hwy/foreach_target.h>
// These must follow.
#include "collectives/reduce/folds-inl.hpp"
#include "collectives/reduce/formats-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace rondo::detail::HWY_NAMESPACE {
namespace {

/// Folds whole blocks from byte offset `at` for as long as they fit before `end`, and returns where it stopped.
template <class Fold, std::size_t Vectors, class D, class Operands>
HWY_INLINE std::size_t sweep(D d, const Operands& operands, std::byte* out, std::size_t at, std::size_t end) {
  constexpr std::size_t step = Vectors * vector_bytes<typename Fold::format, D>;
  for (; end - at >= step; at += step) Fold::template block<Vectors>(d, operands, out, at);
  return at;
}

template <class Fold>
void run_fold(const fold& job) {
  using lane = typename Fold::format::lane;
  constexpr hn::ScalableTag<lane> whole;
  constexpr std::size_t unroll = 4;
  // Converting those takes dozens of instructions, and unrolling them would take long to compile.
  constexpr bool is_float8 = std::floating_point<lane> && sizeof(typename Fold::format::stored) == 1;
  const std::span<const fold_operand> operands = job.operands;
  const std::size_t end = job.count * sizeof(typename Fold::format::stored);
  std::size_t at = 0;
  if constexpr (hn::MaxLanes(whole) > 1) {
    if (job.count >= hn::MaxLanes(whole)) {
      if constexpr (!is_float8) {
        // A copy of two operands, which no store can alias, stays in registers.
        at = operands.size() == 2 ? sweep<Fold, unroll>(whole, std::array{operands[0], operands[1]}, job.out, at, end)
                                  : sweep<Fold, unroll>(whole, operands, job.out, at, end);
      }
      at = sweep<Fold, 1>(whole, operands, job.out, at, end);
    }
  }
  // The tail runs the same code on one lane, so an element's result does not depend on its position.
  sweep<Fold, 1>(hn::CappedTag<lane, 1>(), operands, job.out, at, end);
}

template <class Format, reduction_kind Kind>
constexpr fold_kernel left_fold_kernel = run_fold<left_fold<Format, Kind>>;

template <std::integral T>
void integer_mean(const fold& job) {
  left_fold_kernel<native_format<std::make_unsigned_t<T>>, sum>(job);

  std::uint64_t weight = 0;
  for (const fold_operand& operand : job.operands) weight += operand.weight;
  if (weight != job.ranks) return;

  // A double holds 32-bit quotients closely enough to truncate them, and its division vectorises.
  using divisor_type = std::conditional_t<sizeof(T) < sizeof(double), double, T>;
  const auto divisor = static_cast<divisor_type>(job.ranks);
  std::byte* const end = job.out + job.count * sizeof(T);
  for (std::byte* element = job.out; element != end; element += sizeof(T)) {
    T value;
    std::memcpy(&value, element, sizeof(T));
    value = static_cast<T>(value / divisor);
    std::memcpy(element, &value, sizeof(T));
  }
}

template <std::integral T>
fold_kernel integer_kernel(reduction_kind kind) {
  // Unsigned lanes wrap, and give signed types the right bits too.
  using wrapping = native_format<std::make_unsigned_t<T>>;
  switch (kind) {
    case sum: return left_fold_kernel<wrapping, sum>;
    case prod: return left_fold_kernel<std::conditional_t<sizeof(T) == 1, wide_byte_format, wrapping>, prod>;
    case min: return left_fold_kernel<native_format<T>, min>;
    case max: return left_fold_kernel<native_format<T>, max>;
    case avg: return integer_mean<T>;
    case bit_and: return left_fold_kernel<wrapping, bit_and>;
    case bit_or: return left_fold_kernel<wrapping, bit_or>;
    case bit_xor: return left_fold_kernel<wrapping, bit_xor>;
    default: return nullptr;
  }
}

template <class Format>
fold_kernel floating_kernel(reduction_kind kind) {
  switch (kind) {
    case sum: return left_fold_kernel<Format, sum>;
    case prod: return left_fold_kernel<Format, prod>;
    case min: return left_fold_kernel<Format, min>;
    case max: return left_fold_kernel<Format, max>;
    case avg: return run_fold<weighted_mean<Format>>;
    default: return nullptr;
  }
}

template <class Fold>
void fold_both_parts(const fold& job) {
  run_fold<Fold>({job.out, job.operands, 2 * job.count, job.ranks});
}

template <class Part>
fold_kernel complex_kernel(reduction_kind kind) {
  switch (kind) {
    case sum: return fold_both_parts<left_fold<native_format<Part>, sum>>;
    case avg: return fold_both_parts<weighted_mean<native_format<Part>>>;
    default: return nullptr;
  }
}

fold_kernel bool_kernel(reduction_kind kind) {
  const std::optional<reduction_kind> bitwise = bitwise_for_bool(kind);
  return bitwise ? integer_kernel<std::uint8_t>(*bitwise) : nullptr;
}

fold_kernel kernel_of_target(dtype type, reduction_kind kind) {
  switch (type) {
    case dtype::int8: return integer_kernel<std::int8_t>(kind);
    case dtype::uint8: return integer_kernel<std::uint8_t>(kind);
    case dtype::int16: return integer_kernel<std::int16_t>(kind);
    case dtype::uint16: return integer_kernel<std::uint16_t>(kind);
    case dtype::int32: return integer_kernel<std::int32_t>(kind);
    case dtype::uint32: return integer_kernel<std::uint32_t>(kind);
    case dtype::int64: return integer_kernel<std::int64_t>(kind);
    case dtype::uint64: return integer_kernel<std::uint64_t>(kind);
    case dtype::float16: return floating_kernel<float16_format>(kind);
    case dtype::bfloat16: return floating_kernel<bfloat16_format>(kind);
    case dtype::float32: return floating_kernel<native_format<float>>(kind);
    case dtype::float64: return floating_kernel<native_format<double>>(kind);
    case dtype::float8_e4m3: return floating_kernel<float8_format<e4m3_codec>>(kind);
    case dtype::float8_e5m2: return floating_kernel<float8_format<e5m2_codec>>(kind);
    case dtype::boolean: return bool_kernel(kind);
    case dtype::complex64: return complex_kernel<float>(kind);
    case dtype::complex128: return complex_kernel<double>(kind);
    case dtype::opaque: break;
  }
  return nullptr;
}

}  // namespace
}  // namespace rondo::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rondo::detail {

HWY_EXPORT(kernel_of_target);

fold_kernel find_kernel(dtype type, reduction_kind kind) noexcept {
  return HWY_DYNAMIC_DISPATCH(kernel_of_target)(type, kind);
}

}  // namespace rondo::detail
#endif
