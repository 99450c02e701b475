#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <vector>

namespace apps {

/// Zeroed elements, for a size that the user has chosen.
template <class T>
std::vector<T> make_buffer(std::size_t count) try {
  return std::vector<T>(count);
} catch (const std::exception&) {
  throw std::runtime_error(fmt::format("a buffer of {} bytes does not fit in memory; ask for less", count * sizeof(T)));
}

}  // namespace apps
