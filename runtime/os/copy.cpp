#include "runtime/os/copy.hpp"

#include "runtime/os/simd_targets.hpp"

// Highway includes this file again for each instruction set, each time in a namespace of its own.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/os/copy.cpp"
#include <hwy/foreach_target.h>
// These must follow.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rondo::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The first and the last cache line's worth go wherever they lie. All between are whole lines of the target.
template <bool Streams>
HWY_INLINE void copy_lines(std::byte* target, const std::byte* source, std::size_t size) {
  constexpr std::size_t line = 64;
  constexpr hn::CappedTag<std::uint8_t, line> bytes;
  auto* const to = reinterpret_cast<std::uint8_t*>(target);
  const auto* const from = reinterpret_cast<const std::uint8_t*>(source);

  std::size_t at = -reinterpret_cast<std::uintptr_t>(to) % line;
  if (at > 0) std::memcpy(to, from, line);
  for (; size - at >= line; at += line) {
    for (std::size_t part = 0; part < line; part += hn::MaxLanes(bytes)) {
      const auto value = hn::LoadU(bytes, from + at + part);
      Streams ? hn::Stream(value, bytes, to + at + part) : hn::Store(value, bytes, to + at + part);
    }
    asm volatile("" ::: "memory");  // Keeps the compiler from turning the loop into a call of `memcpy`.
  }
  if (at < size) std::memcpy(to + size - line, from + size - line, line);
}

void cached_copy(std::byte* target, const std::byte* source, std::size_t size) {
  copy_lines<false>(target, source, size);
}

void streaming_copy(std::byte* target, const std::byte* source, std::size_t size) {
  copy_lines<true>(target, source, size);
  hwy::FlushStream();
}

}  // namespace
}  // namespace rondo::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rondo::detail {

HWY_EXPORT(cached_copy);
HWY_EXPORT(streaming_copy);

void copy_by_vectors(std::byte* target, const std::byte* source, std::size_t size) noexcept {
  HWY_DYNAMIC_DISPATCH(cached_copy)(target, source, size);
}

void copy_past_caches(std::byte* target, const std::byte* source, std::size_t size) noexcept {
  HWY_DYNAMIC_DISPATCH(streaming_copy)(target, source, size);
}

}  // namespace rondo::detail
#endif
