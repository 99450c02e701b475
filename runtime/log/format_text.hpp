#pragma once

#include <fmt/core.h>

namespace rondo::detail {

/// The text of a checked format string. fmt 9 has only the conversion, which fmt 12 deprecates.
template <class Format>
fmt::string_view format_text(const Format& format) {
  if constexpr (requires { format.get(); }) {
    return format.get();
  } else {
    return format;
  }
}

}  // namespace rondo::detail
