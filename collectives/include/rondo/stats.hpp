#pragma once

#include <rondo/options.hpp>

namespace rondo {

/// One rank's dealings with another. Bytes are those of the user's elements, without headers.
struct peer_stats {
  /// The name of the peer's host.
  std::string host;
  /// Empty until the two ranks first exchange data.
  std::optional<transport> link;
  /// Why that link and no better one.
  std::string link_reason;
  /// To this peer.
  std::uint64_t bytes_sent = 0;
  /// From this peer.
  std::uint64_t bytes_received = 0;
  /// How long collectives stood still waiting for this peer.
  std::chrono::nanoseconds waited{};

  /// The peer's `RONDO_SITE`, or the number that the join found. Empty if it has neither, as on one host.
  std::string site;
  /// The connections of the link to it. 0 unless that link is TCP.
  int streams = 0;
  /// The least round trip on those connections.
  std::chrono::microseconds round_trip{};
  /// The rate at which that link last sent large messages. 0 until it has done so for a tenth of a second.
  std::uint64_t bytes_per_second = 0;
  /// How often a link to it has gone on over new connections, after one broke or fell silent.
  std::uint64_t links_mended = 0;
};

/// What one rank has done on a communicator so far.
struct stats {
  /// The operations that have succeeded.
  std::uint64_t operations = 0;
  /// To all peers.
  std::uint64_t bytes_sent = 0;
  /// From all peers.
  std::uint64_t bytes_received = 0;
  /// Indexed by rank.
  std::vector<peer_stats> peers;
  /// What algorithms are chosen by. It is the same on all ranks, and never changes.
  network_model network;
  /// The sum over all peers.
  std::uint64_t links_mended = 0;
};

}  // namespace rondo
