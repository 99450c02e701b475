#pragma once

#include "net/address/text.hpp"
#include "runtime/errors/raise.hpp"

#include <cstdlib>
#include <string>

namespace rondo::detail {

inline bool has_launcher_variable(const char* name) {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): Rondo never sets one.
  return value != nullptr && *value != '\0';
}

/// A variable that the launcher must have set.
inline std::string launcher_variable(const char* name) {
  if (!has_launcher_variable(name)) raise(errc::launcher_failed, "the launcher did not set {}", name);
  return std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
}

template <class Number>
Number launcher_number(const char* name) {
  const std::string text = launcher_variable(name);
  if (const std::optional<Number> value = read_decimal<Number>(text)) return *value;
  raise(errc::launcher_failed, "{} is `{}`, which is not a number that fits", name, text);
}

}  // namespace rondo::detail
