#pragma once

#include <rondo/unique_id.hpp>

#include <nccl.h>

namespace rondo::nccl {

/// The address in `NCCL_COMM_ID` if that is set, or else a port that this process keeps free.
ncclUniqueId make_id();

/// Where the ranks that hold an id come together.
struct meeting_point {
  options settings;
  /// Whether later communicators will come there too, so that this one must not stay.
  bool is_shared = false;
  /// Keeps the port free, if this process made the id.
  std::optional<unique_id> reservation;
};

meeting_point venue_of(const ncclUniqueId& id, int rank, int size, options base);

}  // namespace rondo::nccl
