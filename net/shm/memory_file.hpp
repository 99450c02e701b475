#pragma once

#include "runtime/os/descriptor.hpp"
#include "runtime/os/mapping.hpp"

#include <optional>
#include <span>
#include <vector>

namespace rondo::detail {

/// Anonymous shared memory: it has no name to leave behind, and takes nothing from /dev/shm.
descriptor create_memory_file(const char* purpose, std::size_t size);

/// Maps all of a peer's memory file, once sure that it cannot shrink under the mapping.
mapping map_memory_file(const descriptor& file, mapping::access mode);

/// Descriptors on their way over a Unix socket, with a number that says what they are.
struct passed_files {
  static constexpr std::size_t most_files = 3;

  std::uint64_t number = 0;
  std::vector<descriptor> files;
};

/// False if the socket has no room.
bool try_send_files(int connection, std::uint64_t number, std::span<const int> files);

/// Empty if none has arrived. Throws `connection_ended` if none ever will.
std::optional<passed_files> try_receive_files(int connection);

}  // namespace rondo::detail
