#pragma once

#include <rondo/error.hpp>

#include <fmt/format.h>

#include <nccl.h>

#include <string_view>

namespace rondo::nccl {

/// Follows the size in each of NCCL's structs that has an initializer.
inline constexpr unsigned config_magic = 0xcafebeef;

/// Ends the call with `ncclInvalidArgument`, unless `holds`.
template <class... Args>
void require(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) throw error(errc::invalid_argument, fmt::format(format, std::forward<Args>(args)...));
}

/// Ends the call with `ncclInvalidUsage`.
[[noreturn]] void refuse(std::string_view why);

/// The variable that `pointer`, the parameter called `name`, must point to.
template <class T>
T& pointee(T* pointer, std::string_view name) {
  require(pointer != nullptr, "{} is null", name);
  return *pointer;
}

ncclResult_t result_of(error_code code) noexcept;

/// Logs the exception in flight, keeps it for `last_error`, and returns its result.
ncclResult_t report_exception(std::string_view function) noexcept;

/// The latest of any thread. It stays valid until this thread asks again.
const char* last_error();

}  // namespace rondo::nccl
