#pragma once

/// @file
/// Rondo's version. Every public header includes this one first.

// A missing file stops the compiler at once, where `#error` would be followed by a thousand lines of others.
#if __cplusplus < 202002L
#include "Rondo needs C++20: compile with -std=c++20 or later"
#endif

// NOLINTBEGIN(modernize-macro-to-enum): they are for `#if`.
#define RONDO_VERSION_MAJOR 0  ///< The first number of the version.
#define RONDO_VERSION_MINOR 2  ///< The second.
#define RONDO_VERSION_PATCH 0  ///< The third.
// NOLINTEND(modernize-macro-to-enum)

/// All three as one number: 1.2.3 is 10203.
#define RONDO_VERSION (RONDO_VERSION_MAJOR * 10000 + RONDO_VERSION_MINOR * 100 + RONDO_VERSION_PATCH)

/// All three as a string literal.
#define RONDO_VERSION_STRING "0.2.0"
