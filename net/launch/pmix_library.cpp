#include "net/launch/pmix_library.hpp"

#include "runtime/errors/raise.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <fstream>
#include <utility>

namespace rondo::detail::pmix {
namespace {

std::string path_in_parent_process() {
  std::ifstream mappings(fmt::format("/proc/{}/maps", ::getppid()));
  for (std::string line; std::getline(mappings, line);) {
    if (line.find("/libpmix.so") != std::string::npos) return line.substr(line.find('/'));
  }
  return {};
}

// The launcher's own copy comes before the system's: an MPI in a folder of its own keeps libpmix off the search path,
// and if the program loads that MPI later, it gets whichever copy is loaded by then.
void* load_library() {
  constexpr const char* name = "libpmix.so.2";
  constexpr int mode = RTLD_NOW | RTLD_GLOBAL;  // Global, since the plug-ins of older versions do not link to it.
  if (void* const loaded = ::dlopen(name, mode | RTLD_NOLOAD)) return loaded;
  if (const std::string path = path_in_parent_process(); !path.empty()) {
    if (void* const handle = ::dlopen(path.c_str(), mode)) return handle;
  }
  if (void* const handle = ::dlopen(name, mode)) return handle;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the error for each thread.
  raise(errc::launcher_failed, "the launcher speaks PMIx, but its library does not load ({})", ::dlerror());
}

template <class Function>
void find_function(void* handle, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(::dlsym(handle, name));
  if (function == nullptr) raise(errc::launcher_failed, "libpmix lacks {}", name);
}

}  // namespace

library& library::instance() {
  static library connected;
  return connected;
}

library::library() : owner_(::getpid()) {
  void* const handle = load_library();
  status (*init)(process*, info*, std::size_t) = nullptr;
  find_function(handle, "PMIx_Init", init);
  find_function(handle, "PMIx_Put", put);
  find_function(handle, "PMIx_Commit", commit);
  find_function(handle, "PMIx_Fence_nb", fence);
  find_function(handle, "PMIx_Get", get);
  find_function(handle, "PMIx_Error_string", error_string_);
  find_function(handle, "PMIx_Finalize", finalize_);
  check(init(&self, nullptr, 0), "PMIx_Init");
}

library::~library() { disconnect(); }

void library::disconnect() noexcept {
  // A forked child lacks the thread that this waits for.
  if (::getpid() == std::exchange(owner_, 0)) finalize_(nullptr, 0);
}

void library::check(status result, const char* call) const {
  if (result != success) raise(errc::launcher_failed, "{} failed: {}", call, error_string_(result));
}

}  // namespace rondo::detail::pmix
