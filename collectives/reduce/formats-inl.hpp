// Formats: how elements of type `stored` in memory become lanes of type `lane`, and back.
// No include guard: kernels.cpp includes this once for each instruction set.

#include "collectives/reduce/float8.hpp"

#include <hwy/highway.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace rondo::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Highway reaches a lone lane through a typed pointer, which would have to be aligned.
template <class D>
HWY_INLINE hn::Vec<D> load_lanes(D d, const std::byte* from) {
  if constexpr (hn::MaxLanes(D()) == 1) {
    hn::TFromD<D> lane;
    std::memcpy(&lane, from, sizeof(lane));
    return hn::LoadU(d, &lane);
  } else {
    return hn::LoadU(d, reinterpret_cast<const hn::TFromD<D>*>(from));
  }
}

template <class D>
HWY_INLINE void store_lanes(D d, hn::Vec<D> value, std::byte* to) {
  if constexpr (hn::MaxLanes(D()) == 1) {
    hn::TFromD<D> lane;
    hn::StoreU(value, d, &lane);
    std::memcpy(to, &lane, sizeof(lane));
  } else {
    hn::StoreU(value, d, reinterpret_cast<hn::TFromD<D>*>(to));
  }
}

/// Which NaN an instruction yields depends on the processor, and on the operand order that the compiler chose.
template <class D>
HWY_INLINE hn::Vec<D> with_one_nan(D d, hn::Vec<D> value) {
  return hn::IfThenElse(hn::Eq(value, value), value, hn::Set(d, std::numeric_limits<hn::TFromD<D>>::quiet_NaN()));
}

template <class T>
struct native_format {
  using stored = T;
  using lane = T;

  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const std::byte* from) {
    return load_lanes(d, from);
  }
  template <class D>
  static HWY_INLINE void store(D d, hn::Vec<D> value, std::byte* to) {
    if constexpr (std::floating_point<T>) value = with_one_nan(d, value);
    store_lanes(d, value, to);
  }
};

/// Bytes in 16-bit lanes, because x86 and Highway 1.0.3 have no 8-bit multiply.
struct wide_byte_format {
  using stored = std::uint8_t;
  using lane = std::uint16_t;

  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const std::byte* from) {
    return hn::PromoteTo(d, load_lanes(hn::Rebind<stored, D>(), from));
  }
  template <class D>
  static HWY_INLINE void store(D /*d*/, hn::Vec<D> value, std::byte* to) {
    const hn::Rebind<stored, D> bytes;
    store_lanes(bytes, hn::TruncateTo(bytes, value), to);
  }
};

struct bfloat16_format {
  using stored = std::uint16_t;
  using lane = float;

  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const std::byte* from) {
    const auto halves = load_lanes(hn::Rebind<stored, D>(), from);
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), halves)));
  }
  // Highway 1.0.3's own conversion truncates.
  template <class D>
  static HWY_INLINE void store(D d, hn::Vec<D> value, std::byte* to) {
    const hn::RebindToUnsigned<D> words;
    const hn::Rebind<stored, D> halves;
    const auto bits = hn::BitCast(words, with_one_nan(d, value));
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(bits, hn::Add(odd, hn::Set(words, 0x7fff))));
    store_lanes(halves, hn::DemoteTo(halves, hn::BitCast(hn::RebindToSigned<D>(), rounded)), to);
  }
};

/// The steps of `float8_codec`, on all lanes at once. The lanes are signed, since x86 compares only those quickly.
template <class Codec>
struct float8_format {
  using stored = std::uint8_t;
  using lane = float;

  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const std::byte* from) {
    const hn::RebindToSigned<D> words;
    const auto code = hn::PromoteTo(words, load_lanes(hn::Rebind<stored, D>(), from));
    const auto magnitude = hn::And(code, hn::Set(words, 0x7f));
    const auto normal = hn::Add(hn::ShiftLeft<Codec::dropped_bits>(magnitude), hn::Set(words, exponent_shift));
    const auto subnormal = hn::BitCast(words, hn::Mul(hn::ConvertTo(d, magnitude), hn::Set(d, Codec::quantum)));
    auto bits = hn::IfThenElse(hn::Lt(magnitude, hn::Set(words, 1 << Codec::fraction_bits)), subnormal, normal);
    bits = hn::IfThenElse(hn::Gt(magnitude, hn::Set(words, largest)), hn::Set(words, 0x7fc0'0000), bits);
    if constexpr (Codec::has_infinity)
      bits = hn::IfThenElse(hn::Eq(magnitude, hn::Set(words, largest + 1)), hn::Set(words, infinity), bits);
    const auto sign = hn::ShiftLeft<24>(hn::Xor(code, magnitude));
    return hn::BitCast(d, hn::Or(sign, bits));
  }

  template <class D>
  static HWY_INLINE void store(D d, hn::Vec<D> value, std::byte* to) {
    const hn::RebindToSigned<D> words;
    const hn::Rebind<stored, D> bytes;
    const auto magnitude = hn::BitCast(words, hn::Abs(value));
    const auto odd = hn::And(hn::ShiftRight<Codec::dropped_bits>(magnitude), hn::Set(words, 1));
    const auto offset = hn::Set(words, (1 << (Codec::dropped_bits - 1)) - 1 - exponent_shift);
    const auto normal = hn::ShiftRight<Codec::dropped_bits>(hn::Add(hn::Add(magnitude, offset), odd));
    const auto rounded = hn::BitCast(words, hn::Add(hn::Abs(value), hn::Set(d, Codec::rounder)));
    const auto is_subnormal = hn::Lt(magnitude, hn::Set(words, exponent_shift + (1 << 23)));
    auto code = hn::IfThenElse(is_subnormal, hn::And(rounded, hn::Set(words, 0x7f)), normal);
    code = hn::Min(code, hn::Set(words, largest));
    if constexpr (Codec::has_infinity)
      code = hn::IfThenElse(hn::Eq(magnitude, hn::Set(words, infinity)), hn::Set(words, largest + 1), code);
    code = hn::Or(code, hn::And(hn::ShiftRight<24>(hn::BitCast(words, value)), hn::Set(words, 0x80)));
    code = hn::IfThenElse(hn::Gt(magnitude, hn::Set(words, infinity)), hn::Set(words, Codec::nan_code), code);
    store_lanes(bytes, hn::DemoteTo(bytes, code), to);
  }

 private:
  static constexpr std::int32_t largest = Codec::largest_code;
  static constexpr std::int32_t infinity = Codec::float_infinity;
  /// The difference between the two types' biases, in the place of a float's exponent.
  static constexpr std::int32_t exponent_shift = (127 - Codec::bias) << 23;
};

/// For types that no instruction converts.
template <class Stored, auto Widen, auto Narrow>
struct lane_by_lane_format {
  using stored = Stored;
  using lane = float;

  template <class D>
  static HWY_NOINLINE hn::Vec<D> load(D d, const std::byte* from) {
    std::array<stored, hn::MaxLanes(D())> elements;
    std::array<lane, hn::MaxLanes(D())> lanes;
    std::memcpy(elements.data(), from, sizeof(elements));
    for (std::size_t i = 0; i < lanes.size(); ++i) lanes[i] = Widen(elements[i]);
    return hn::LoadU(d, lanes.data());
  }
  template <class D>
  static HWY_NOINLINE void store(D d, hn::Vec<D> value, std::byte* to) {
    std::array<stored, hn::MaxLanes(D())> elements;
    std::array<lane, hn::MaxLanes(D())> lanes;
    hn::StoreU(with_one_nan(d, value), d, lanes.data());
    for (std::size_t i = 0; i < lanes.size(); ++i) elements[i] = Narrow(lanes[i]);
    std::memcpy(to, elements.data(), sizeof(elements));
  }
};

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)
struct float16_format {
  using stored = std::uint16_t;
  using lane = float;

  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const std::byte* from) {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), load_lanes(hn::Rebind<stored, D>(), from)));
  }
  template <class D>
  static HWY_INLINE void store(D d, hn::Vec<D> value, std::byte* to) {
    const hn::Rebind<stored, D> halves;
    store_lanes(halves, hn::BitCast(halves, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), with_one_nan(d, value))), to);
  }
};
#else
// Without an instruction for it, Highway 1.0.3 truncates, and treats infinities and NaNs as numbers.
using float16_format = lane_by_lane_format<std::uint16_t, widen_float16, narrow_to_float16>;
#endif

}  // namespace rondo::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
