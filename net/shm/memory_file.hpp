#pragma once

#include "runtime/os/descriptor.hpp"
#include "runtime/os/mapping.hpp"

#include <optional>

namespace rondo::detail {

/// Anonymous shared memory: it has no name to leave behind, and takes nothing from /dev/shm.
descriptor create_memory_file(const char* purpose, std::size_t size);

/// Maps all of a peer's memory file, once sure that it cannot shrink under the mapping.
mapping map_memory_file(const descriptor& file, mapping::access mode);

/// A descriptor on its way over a Unix socket, with a number that says what it is.
struct passed_file {
  std::uint64_t number = 0;
  /// Empty for a wake-up.
  descriptor file;
};

/// False if the socket has no room.
bool try_send_file(int connection, std::uint64_t number, int file);
/// Makes the other end readable, if it is not already.
void send_wakeup(int connection) noexcept;

/// Empty if nothing has arrived. Throws `connection_ended` if nothing ever will.
std::optional<passed_file> try_receive_file(int connection);

}  // namespace rondo::detail
