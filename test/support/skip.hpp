#pragma once

#include <string_view>

namespace rondo::test {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool is_sanitized = true;
#else
inline constexpr bool is_sanitized = false;
#endif

/// Prints why the calling test case cannot run here; the case then returns. CTest shows a suite as skipped if all
/// its cases are.
void skip(std::string_view reason);

}  // namespace rondo::test
