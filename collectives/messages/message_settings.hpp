#pragma once

#include <cstddef>

namespace rondo::detail {

/// The limits on messages and keyed collectives, in bytes. Tests make them tiny, so that little data reaches them.
struct message_settings {
  /// As in `options`.
  std::size_t eager_limit = 8192;
  std::size_t message_limit = std::size_t{256} << 20U;

  // The rest is the same on all ranks.

  /// What a rank holds on one lane, for all its peers together, before it withholds their credit.
  std::size_t backlog_messages = 8192;
  std::size_t backlog_bytes = std::size_t{64} << 20U;
  /// What a peer may send unasked and uncredited, besides what keeps its path busy.
  std::size_t credit_window = std::size_t{4} << 20U;
  /// A keyed collective whose buffers are no larger sends its data unasked.
  std::size_t largest_small_key = std::size_t{32} << 10U;
  /// How many larger ones run at once.
  std::size_t most_large_keys = 8;
};

}  // namespace rondo::detail
