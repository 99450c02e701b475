#pragma once

namespace rondo::detail {

/// Tells the processor that this is a spin loop.
inline void relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Starts to fetch a cache line that this core will write, which means taking it from every other.
inline void prefetch_for_writing(const void* line) noexcept {
#if defined(__x86_64__)
  // The compiler has the instruction only with -mprfchw, though all such processors take it.
  asm volatile("prefetchw (%0)" ::"r"(line));
#else
  __builtin_prefetch(line, 1);
#endif
}

}  // namespace rondo::detail
