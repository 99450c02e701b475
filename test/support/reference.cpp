#include "test/support/reference.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <vector>

namespace rondo::test {
namespace {

/// A 16-bit floating-point format, by its definition rather than by bit tricks.
struct half_layout {
  int fraction_bits;

  int bias() const { return (1 << (14 - fraction_bits)) - 1; }
  int infinity() const { return 0x7fff >> fraction_bits << fraction_bits; }

  float decode(std::uint16_t bits) const {
    const int magnitude = bits & 0x7fff;
    if (magnitude > infinity()) return std::numeric_limits<float>::quiet_NaN();
    const int exponent = std::max(magnitude >> fraction_bits, 1);
    const int significand = magnitude - ((exponent - 1) << fraction_bits);
    const float value = magnitude == infinity()
                            ? std::numeric_limits<float>::infinity()
                            : std::ldexp(static_cast<float>(significand), exponent - bias() - fraction_bits);
    return bits == magnitude ? value : -value;
  }

  std::uint16_t encode(long double value) const {
    if (std::isnan(value)) return infinity() | 1 << (fraction_bits - 1);
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (value == 0) return sign;
    if (std::ilogb(value) > bias()) return sign | infinity();
    const int exponent = std::max(std::ilogb(value), 1 - bias());
    const auto significand = static_cast<int>(std::lrint(std::ldexp(std::abs(value), fraction_bits - exponent)));
    return sign | (((exponent + bias() - 1) << fraction_bits) + significand);
  }
};

template <class T>
constexpr half_layout layout_of{std::same_as<T, float16> ? 10 : 7};

template <class T>
constexpr bool is_half = std::same_as<T, float16> || std::same_as<T, bfloat16>;

template <class Visitor>
auto visit_dtype(dtype type, Visitor visitor) {
  switch (type) {
    case dtype::int8: return visitor(std::int8_t{});
    case dtype::boolean:
    case dtype::uint8: return visitor(std::uint8_t{});
    case dtype::int16: return visitor(std::int16_t{});
    case dtype::uint16: return visitor(std::uint16_t{});
    case dtype::int32: return visitor(std::int32_t{});
    case dtype::uint32: return visitor(std::uint32_t{});
    case dtype::int64: return visitor(std::int64_t{});
    case dtype::uint64: return visitor(std::uint64_t{});
    case dtype::float16: return visitor(float16{});
    case dtype::bfloat16: return visitor(bfloat16{});
    case dtype::float32: return visitor(float{});
    case dtype::float64: return visitor(double{});
    default: throw std::invalid_argument("the reference has no such type");
  }
}

/// In the type that it is folded in.
template <class T>
auto load_element(const std::byte* data, std::size_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  if constexpr (is_half<T>) {
    return layout_of<T>.decode(value.bits);
  } else {
    return value;
  }
}

template <class T, class Value>
void store_element(std::byte* data, std::size_t index, Value value) {
  T stored;
  if constexpr (is_half<T>) {
    stored.bits = layout_of<T>.encode(value);
  } else if constexpr (std::floating_point<T>) {
    stored = std::isnan(value) ? std::numeric_limits<T>::quiet_NaN() : static_cast<T>(value);
  } else {
    stored = static_cast<T>(value);
  }
  std::memcpy(data + index * sizeof(T), &stored, sizeof(T));
}

template <std::integral T>
T combine_elements(reduction_kind kind, T a, T b) {
  switch (kind) {
    case prod: return static_cast<T>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
    case min: return std::min(a, b);
    case max: return std::max(a, b);
    case bit_and: return a & b;
    case bit_or: return a | b;
    case bit_xor: return a ^ b;
    default: return static_cast<T>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
  }
}

template <std::floating_point T>
T combine_elements(reduction_kind kind, T a, T b) {
  if (kind == sum || std::isnan(a) || std::isnan(b)) return a + b;
  if (kind == prod) return a * b;
  const bool a_is_less = a == b ? std::signbit(a) : a < b;
  return a_is_less == (kind == min) ? a : b;
}

template <std::floating_point T>
T mean_of_elements(const std::vector<T>& values, std::span<const detail::fold_operand> operands, T weight) {
  const auto total_at = [&](T scale) {
    T total = -0.0;
    for (std::size_t i = 0; i < values.size(); ++i) total += values[i] * (static_cast<T>(operands[i].weight) * scale);
    return total;
  };
  const T scale = std::isfinite(total_at(1)) ? 1 : 0x1p-33;
  const T mean = total_at(scale) / (weight * scale);
  return std::isnan(mean) ? mean : std::clamp(mean, std::ranges::min(values), std::ranges::max(values));
}

template <class T>
T fold_elements(reduction_kind kind, const std::vector<T>& values, const detail::fold& job) {
  std::uint64_t weight = 0;
  for (const detail::fold_operand& operand : job.operands) weight += operand.weight;
  if constexpr (std::floating_point<T>) {
    if (kind == avg) return mean_of_elements(values, job.operands, static_cast<T>(weight));
  }
  T result = values[0];
  for (std::size_t i = 1; i < values.size(); ++i) result = combine_elements(kind, result, values[i]);
  if constexpr (std::integral<T>) {
    using widest = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
    if (kind == avg && weight == job.ranks) return static_cast<T>(widest{result} / widest{job.ranks});
  }
  return result;
}

void fold_bools(reduction_kind kind, const detail::fold& job) {
  for (std::size_t index = 0; index < job.count; ++index) {
    std::size_t trues = 0;
    for (const detail::fold_operand& operand : job.operands) trues += operand.data[index] != std::byte{0};
    const bool needs_all = kind == prod || kind == min || kind == bit_and;
    const bool result = kind == bit_xor ? trues % 2 == 1 : needs_all ? trues == job.operands.size() : trues > 0;
    job.out[index] = static_cast<std::byte>(result);
  }
}

}  // namespace

void make_valid(dtype type, std::span<std::byte> elements) {
  if (type != dtype::boolean) return;
  for (std::byte& element : elements) element &= std::byte{1};
}

long double read_element(dtype type, const std::byte* data, std::size_t index) {
  return visit_dtype(type, [&]<class T>(T) -> long double { return load_element<T>(data, index); });
}

void write_element(dtype type, std::byte* data, std::size_t index, long double value) {
  visit_dtype(type, [&]<class T>(T) {
    if constexpr (std::integral<T>) {
      const auto magnitude = static_cast<std::uint64_t>(std::fmod(std::abs(value), 0x1p64L));
      store_element<T>(data, index, value < 0 ? 0 - magnitude : magnitude);
    } else {
      store_element<T>(data, index, value);
    }
  });
}

void reference_fold(dtype type, reduction_kind kind, const detail::fold& job) {
  if (type == dtype::boolean) return fold_bools(kind, job);
  if (scalar_of(type) != type)
    return reference_fold(scalar_of(type), kind, {job.out, job.operands, 2 * job.count, job.ranks});
  visit_dtype(type, [&]<class T>(T) {
    std::vector<decltype(load_element<T>(nullptr, 0))> values(job.operands.size());
    for (std::size_t index = 0; index < job.count; ++index) {
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = load_element<T>(job.operands[i].data, index);
      store_element<T>(job.out, index, fold_elements(kind, values, job));
    }
  });
}

}  // namespace rondo::test
