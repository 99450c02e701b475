#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace rondo::detail {

inline constexpr std::size_t shortest_vector_copy = 256;

void copy_by_vectors(std::byte* target, const std::byte* source, std::size_t size) noexcept;

/// As `memcpy`, but never with `rep movsb`. On AMD's Zen 3 and 4 that is half as fast unless the two are aligned alike,
/// and fifteen times slower if the target lies 1 to 31 bytes further into its page, as a large `malloc` block does.
inline void copy_bytes(std::byte* target, const std::byte* source, std::size_t size) noexcept {
  if (size >= shortest_vector_copy) return copy_by_vectors(target, source, size);
  if (size > 0) std::memcpy(target, source, size);
}

/// `memcpy`, unless the target lies 1 to 31 bytes further into its page: see `copy_bytes`.
inline void copy_by_libc(std::byte* target, const std::byte* source, std::size_t size) noexcept {
  const auto lead = (reinterpret_cast<std::uintptr_t>(target) - reinterpret_cast<std::uintptr_t>(source)) % 4096;
  if (size == 0 || (lead > 0 && lead < 32)) return copy_bytes(target, source, size);
  std::memcpy(target, source, size);
}

/// Writes straight to memory, and leaves the target in no cache. The bytes are visible before any later store.
/// `size` must be `shortest_vector_copy` at least.
void copy_past_caches(std::byte* target, const std::byte* source, std::size_t size) noexcept;

}  // namespace rondo::detail
