#include "apps/nccl/registry.hpp"

#include "apps/nccl/status.hpp"
#include "runtime/os/per_process.hpp"

#include <openssl/crypto.h>

#include <unistd.h>

#include <cstdlib>

namespace rondo::nccl {
namespace {

struct registry {
  // A forked child's handles differ from those that it has inherited.
  handle_table<comm_entry> comms{std::uintptr_t(::getpid()) << 32U};
};

// Without a goodbye, ranks that are still at their last operation would take the exit for a death.
void close_all_at_exit() noexcept try {
  const std::vector<comm_entry> left = detail::per_process<registry>().comms.all();
  std::vector<future<void>> goodbyes;
  goodbyes.reserve(left.size());
  for (const comm_entry& each : left) goodbyes.push_back(each.held->start_leaving("left open at exit"));
  for (future<void>& each : goodbyes) await_goodbye(std::move(each), log_level::info);
  for (const comm_entry& each : left) each.loop->end();
} catch (const std::exception&) {
  report_exception("at exit");
}

comm_entry checked(ncclComm_t handle, std::optional<comm_entry> found) {
  require(handle != nullptr, "the communicator is null");
  require(found.has_value(), "the communicator has been destroyed or aborted, or is not one of this process");
  return std::move(*found);
}

}  // namespace

ncclComm_t publish(comm_entry made) {
  // Exit handlers run in reverse, and a goodbye may need OpenSSL, so that must have set up its own first.
  [[maybe_unused]] static const int hooked = [] {
    ::OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, nullptr);
    return std::atexit(close_all_at_exit);
  }();
  return as_pointer<ncclComm_t>(detail::per_process<registry>().comms.add(std::move(made)));
}

std::shared_ptr<comm> lookup(ncclComm_t handle) {
  const auto all =
      std::make_shared<comm_entry>(checked(handle, detail::per_process<registry>().comms.find(as_number(handle))));
  return {all, all->held.get()};
}

comm_entry withdraw(ncclComm_t handle) { return checked(handle, take(handle)); }

std::optional<comm_entry> take(ncclComm_t handle) {
  return detail::per_process<registry>().comms.take(as_number(handle));
}

}  // namespace rondo::nccl
