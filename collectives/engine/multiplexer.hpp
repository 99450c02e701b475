#pragma once

#include "collectives/engine/block_keeper.hpp"
#include "collectives/engine/run_link.hpp"
#include "collectives/engine/window.hpp"
#include "net/link/message_limits.hpp"
#include "runtime/os/pooled_bytes.hpp"

#include <boost/circular_buffer.hpp>

#include <map>

namespace rondo::detail {

/// A message that no run of this rank will take, which shows that the two ranks made different calls.
/// It is thrown once it holds up the oldest run.
struct stray_message {
  int peer;
  signature theirs;
};

/// Shares the link to one peer among the runs in the window. To each run it looks like a link of its own.
///
/// Runs send oldest first. A message may overtake those that an older run has yet to send, but only as many bytes
/// may as keep the link busy. A receiver whose older run is waiting sets such messages aside, and so needs no more
/// memory than that. Hence the oldest run never waits for a later one, however the two ranks' windows differ.
///
/// A call that fails to get on puts its run to sleep, and `poll` wakes that run when it is worth calling again.
class multiplexer final : public run_link {
 public:
  /// What the multiplexers of one engine share.
  struct shared_state {
    routes& links;
    const message_limits& limits;
    detail::window window;
    block_keeper large_blocks;
    std::pmr::unsynchronized_pool_resource memory{
        {.max_blocks_per_chunk = 4, .largest_required_pool_block = block_keeper::largest_pooled}, &large_blocks};
    /// Those that need polling.
    std::vector<multiplexer*> watched;
  };

  /// What a message counts for against the limit. Even an empty one takes memory to set aside.
  static constexpr std::size_t weight_of(std::size_t payload) noexcept { return payload + 128; }

  multiplexer(int peer, shared_state& shared);

  void begin_sending(std::uint64_t run) noexcept override;
  void end_sending(std::uint64_t run) noexcept override;
  bool try_send(std::uint64_t run, signature call, std::span<const std::byte> payload, lending mode,
                memory kind) override;
  void follow(const sender& begun) override;
  const envelope* peek(std::uint64_t run) override;
  const std::byte* borrow(std::uint64_t run, memory kind) override;
  bool receive(std::uint64_t run, std::byte* destination) override;
  void release(std::uint64_t run) override;
  /// Its next message may then be set aside.
  void stop_waiting(std::uint64_t run) noexcept override { shared_.window.has_changed |= awaiting_message_.erase(run); }

  /// Calls `move` with each payload that is set aside for `run`, and from then on lends what that returns.
  template <class Move>
  void relocate(std::uint64_t run, Move move) {
    for (auto [each, last] = set_aside_.equal_range(run); each != last; ++each)
      each->second.payload = move(std::span(each->second.payload, each->second.head.size));
  }

  /// False once it needs no more polling. Throws `link_fault` or `stray_message`.
  bool poll();
  /// Notes that it needs no more polling, if that is so.
  bool try_unwatch() noexcept;

 private:
  struct kept_message {
    envelope head;
    pooled_bytes storage;
    const std::byte* payload;
  };
  using kept_messages = std::pmr::multimap<std::uint64_t, kept_message>;

  /// Calls `use` with the link, which must be open, and blames the peer for its errors.
  template <class Use>
  decltype(auto) on_link(memory kind, Use use) {
    return blaming(peer_, [&] { return use(*shared_.links.use({peer_, lane::collective}, kind)); });
  }
  bool is_open();
  void sleep(run_set& sleepers, std::uint64_t run);
  void watch();
  void retire_sends();
  bool read_head();
  void route_head();
  kept_messages::iterator kept_for(std::uint64_t run);

  int peer_;
  shared_state& shared_;
  std::size_t overtaking_limit_;
  bool is_watched_ = false;

  /// The runs that have more to send, and the oldest of them.
  run_set senders_;
  std::uint64_t first_sender_ = 0;
  /// What each run after `first_sender_` has sent, and the sum of that.
  std::array<std::uint32_t, window_size> overtaking_by_run_{};
  std::size_t overtaking_ = 0;
  run_set awaiting_room_;
  boost::circular_buffer<sender> in_flight_;

  /// The message that is next on the link, if it has been seen, and the run that it is for.
  std::optional<envelope> head_;
  std::uint64_t head_run_ = 0;
  /// The link had nothing in this poll, so asking again would only cost a system call.
  bool found_nothing_ = false;
  run_set awaiting_message_;
  kept_messages set_aside_;
  std::size_t set_aside_weight_ = 0;
};

/// The multiplexers of one engine, each made on first use.
class multiplexer_table final : public run_links {
 public:
  explicit multiplexer_table(multiplexer::shared_state& shared) noexcept : shared_(shared) {}

  multiplexer& link_to(int peer) override {
    by_peer_.resize(shared_.limits.is_local.size());
    std::unique_ptr<multiplexer>& found = by_peer_[peer];
    if (!found) found = std::make_unique<multiplexer>(peer, shared_);
    return *found;
  }
  void clear() noexcept { by_peer_.clear(); }

 private:
  multiplexer::shared_state& shared_;
  std::vector<std::unique_ptr<multiplexer>> by_peer_;
};

}  // namespace rondo::detail
