#pragma once

#include <rondo/options.hpp>

namespace rondo::nccl {

/// The value of an environment variable, or nothing.
std::string variable(const char* name);

/// Writes a line where `NCCL_DEBUG_FILE` says, if `NCCL_DEBUG` asks for its level.
void log(log_level level, std::string_view message);

/// Writes the line that names this library, if `NCCL_DEBUG` is set and nothing has been written yet.
void announce_version();

/// Lets those two variables govern Rondo's own messages too, if `NCCL_DEBUG` is set.
void direct_log(options& settings);

/// Reads them again.
void reload_log();

}  // namespace rondo::nccl
