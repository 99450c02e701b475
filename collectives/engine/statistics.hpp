#pragma once

#include <rondo/stats.hpp>

#include "net/link/link_table.hpp"

#include <atomic>
#include <map>
#include <mutex>

namespace rondo::detail {

/// A count that one thread at a time adds to, and that any may read. Adding needs no locked instruction.
class counter {
 public:
  void operator+=(std::uint64_t amount) noexcept { value_.store(get() + amount, std::memory_order_relaxed); }
  std::uint64_t get() const noexcept { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> value_ = 0;
};

/// What `communicator::stats` reports. Reading it never waits for the engine.
class statistics {
 public:
  struct traffic {
    counter bytes_sent;
    counter bytes_received;
    counter nanoseconds_waited;
    counter links_mended;
  };

  explicit statistics(const std::vector<std::string>& hosts) : traffic_(hosts.size()) {
    for (const std::string& host : hosts) peers_.push_back({host});
  }

  int ranks() const noexcept { return static_cast<int>(traffic_.size()); }
  traffic& with(int peer) noexcept { return traffic_[peer]; }
  /// It never changes, so it needs no lock.
  const std::string& host_of(int peer) const noexcept { return peers_[peer].host; }
  void count_success() noexcept { successes_ += 1; }

  void note_link(link_id id, const link& opened, std::string reason) {
    follow_gauges(id, opened.gauges());
    const std::lock_guard lock(mutex_);
    peers_[id.peer].link = opened.kind();
    peers_[id.peer].link_reason = std::move(reason);
  }

  void follow_gauges(link_id id, std::shared_ptr<const link_gauges> gauges) {
    const std::lock_guard lock(mutex_);
    gauges_.erase(id);
    if (gauges) gauges_.emplace(id, std::move(gauges));
  }

  stats snapshot() const {
    const std::lock_guard lock(mutex_);
    stats result{.operations = successes_.get(), .peers = peers_};
    for (int rank = 0; rank < ranks(); ++rank) {
      peer_stats& peer = result.peers[rank];
      result.bytes_sent += peer.bytes_sent = traffic_[rank].bytes_sent.get();
      result.bytes_received += peer.bytes_received = traffic_[rank].bytes_received.get();
      result.links_mended += peer.links_mended = traffic_[rank].links_mended.get();
      peer.waited = std::chrono::nanoseconds(traffic_[rank].nanoseconds_waited.get());
    }
    // Each lane has a link of its own.
    for (const auto& [id, gauges] : gauges_) {
      peer_stats& peer = result.peers[id.peer];
      peer.streams = std::max(peer.streams, gauges->streams.load());
      peer.round_trip = gauges->round_trip;
      peer.bytes_per_second = std::max(peer.bytes_per_second, gauges->bytes_per_second.load());
    }
    return result;
  }

 private:
  counter successes_;
  std::vector<traffic> traffic_;
  mutable std::mutex mutex_;
  std::vector<peer_stats> peers_;
  std::map<link_id, std::shared_ptr<const link_gauges>> gauges_;
};

}  // namespace rondo::detail
