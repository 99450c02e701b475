#pragma once

// What the exported functions share. None calls another, since a profiler may have replaced it.

#include "apps/nccl/batch.hpp"
#include "apps/nccl/status.hpp"

/// Exports a function a second time with a `p` in front, for profilers that replace the first.
#define RONDO_NCCL_TWIN(name) decltype(name) p##name __attribute__((alias(#name)))

/// Begins the definition of a function, and of its twin, that some versions of nccl.h declare and others do not.
/// Only its symbol has the name, so its parameters may be of Rondo's own types with the same layout.
#define RONDO_NCCL_EXPORT(result, name, ...)                                          \
  result exported_##name(__VA_ARGS__) asm(#name);                                     \
  decltype(exported_##name) twin_##name asm("p" #name) __attribute__((alias(#name))); \
  result exported_##name(__VA_ARGS__)

namespace rondo::nccl {

/// Turns what `body` throws into a result. If it returns nothing, that is a success.
template <class Body>
ncclResult_t guarded(const char* function, Body body) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return ncclSuccess;
    } else {
      return body();
    }
  } catch (...) {
    return report_exception(function);
  }
}

/// The same for a call that a group would hold back. The group then fails with it.
template <class Body>
ncclResult_t groupable(const char* function, Body body) noexcept {
  try {
    return body();
  } catch (...) {
    spoil_group();
    return report_exception(function);
  }
}

}  // namespace rondo::nccl
