#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>

namespace rondo::detail {

/// This process's `T`. It is never destroyed, since a program's static destructors may call the library. A forked child
/// gets a new one: its copy of the parent's has lost its threads, and may be locked.
template <class T>
T& per_process() {
  static std::atomic<T*> current;
  [[maybe_unused]] static std::atomic<T*> inherited;  // So that a leak checker still finds it.
  [[maybe_unused]] static const int hooked = ::pthread_atfork(nullptr, nullptr, [] {
    if (T* const parents = current.exchange(nullptr)) inherited = parents;
  });
  T* known = current.load();
  if (known != nullptr) return *known;
  auto made = std::make_unique<T>();
  return current.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
}

}  // namespace rondo::detail
