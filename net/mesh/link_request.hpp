#pragma once

#include <rondo/error.hpp>

#include "net/link/link.hpp"

#include <optional>

namespace rondo::detail {

/// What a caller asks of a mesh.
struct link_request {
  std::int32_t rank = 0;
  detail::lane lane = lane::collective;
  transport kind = transport::tcp;
  std::string reason;
  /// If not 0, the connection is this further stream of a link that is open, and gets no reply.
  std::uint8_t stream = 0;
  /// As that of a `resumable_link`. If not 0, the caller has the link open already.
  std::uint32_t generation = 0;

  static void fields(auto& self, auto& wire) {
    wire(self.rank, self.lane, self.kind, self.reason, self.stream, self.generation);
  }
};

struct link_reply {
  /// If not, and the communicator goes on, a call from the other end takes the place of this one.
  bool is_accepted = false;
  bool has_ended = false;
  /// Why it has ended, unless it was closed. The news may have been lost with a connection.
  std::optional<failure> diagnosis;

  static void fields(auto& self, auto& wire) { wire(self.is_accepted, self.has_ended, self.diagnosis); }
};

}  // namespace rondo::detail
