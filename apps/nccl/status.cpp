#include "apps/nccl/status.hpp"

#include "apps/nccl/log.hpp"
#include "runtime/os/per_process.hpp"

#include <array>
#include <mutex>

namespace rondo::nccl {
namespace {

struct latest_error {
  std::mutex mutex;
  std::string message;
};

void record(std::string_view function, std::string_view what) {
  std::string message = fmt::format("{}: {}", function, what);
  log(log_level::warn, message);
  auto& latest = detail::per_process<latest_error>();
  const std::lock_guard lock(latest.mutex);
  latest.message = std::move(message);
}

}  // namespace

void refuse(std::string_view why) { throw error(errc::invalid_state, std::string(why)); }

ncclResult_t result_of(error_code code) noexcept {
  if (code.category() != error_category()) return ncclSystemError;
  switch (static_cast<errc>(code.value())) {
    case errc::invalid_argument:
    case errc::invalid_setting: return ncclInvalidArgument;
    case errc::invalid_state:
    case errc::closed:
    case errc::version_mismatch:
    case errc::authentication_failed:
    case errc::duplicate_rank:
    case errc::mismatch: return ncclInvalidUsage;
    case errc::timed_out:
    case errc::cancelled:
    case errc::aborted:
    case errc::connection_ended:
    case errc::connection_refused:
    case errc::unreachable:
    case errc::rank_died:
    case errc::rank_left: return ncclRemoteError;
    case errc::device_failed: return ncclUnhandledCudaError;
    case errc::would_deadlock:
    case errc::broken_promise: return ncclInternalError;
    default: return ncclSystemError;
  }
}

ncclResult_t report_exception(std::string_view function) noexcept try {
  try {
    throw;
  } catch (const error& trouble) {
    record(function, trouble.what());
    return result_of(trouble.code());
  } catch (const std::exception& trouble) {
    record(function, trouble.what());
    return ncclSystemError;
  }
} catch (...) {
  return ncclSystemError;  // There was no memory for the message.
}

const char* last_error() {
  // An array needs no destructor, so this still works while the process exits.
  thread_local std::array<char, 2048> copy;
  auto& latest = detail::per_process<latest_error>();
  const std::lock_guard lock(latest.mutex);
  copy.at(latest.message.copy(copy.data(), copy.size() - 1)) = '\0';
  return copy.data();
}

}  // namespace rondo::nccl
