#pragma once

#include "collectives/engine/operation.hpp"
#include "collectives/messages/credit.hpp"
#include "net/link/message_limits.hpp"
#include "runtime/os/pooled_bytes.hpp"

#include <boost/circular_buffer.hpp>

namespace rondo::detail {

/// A link that many independent calls share. No call can hold it up, or is tied to it: the receiver takes every message
/// off it, with credit as the bound, and the sender may hand it copies.
class channel {
 public:
  /// What the channels of one lane share.
  struct shared_state {
    routes& links;
    detail::lane lane;
    const message_limits& limits;
    const message_settings& settings;
    std::pmr::unsynchronized_pool_resource memory{
        {.max_blocks_per_chunk = 16, .largest_required_pool_block = max_message_size}};
    detail::backlog backlog;
    /// Counts the messages that have come and gone.
    std::uint64_t traffic = 0;
  };

  channel(int peer, shared_state& shared);

  int peer() const noexcept { return peer_; }
  std::size_t longest_message() const { return shared_.limits.longest_to(peer_); }
  credit_account& credit() noexcept { return credit_; }

  /// Queues a copy. Ask `has_room` first, unless it answers a message or follows one up, which bounds it.
  void post(const message_header& head, std::span<const std::byte> payload = {}, std::span<const std::byte> more = {});
  bool has_room() const noexcept;
  /// As that of `link`, with no copy.
  bool try_send(const message_header& head, std::span<const std::byte> payload, lending mode, memory kind);
  /// Pushes sends on, and gives back credit. True if that got anywhere.
  bool flush();
  /// How many messages it has taken to send, and how many of those the link has completed.
  std::uint64_t sent() const noexcept { return sent_; }
  std::uint64_t completed() const noexcept { return completed_; }
  void say_closing();
  /// Whether sending has failed. What has arrived can still be read, and then the channel ends.
  bool has_send_error() const noexcept { return send_error_.has_value(); }

  /// Calls `take(header, size)` for the messages that have arrived, until it returns false or `budget` bytes are spent.
  /// `take` consumes each through the three calls below. A `link_fault` ends the channel. True if anything happened.
  template <class Take>
  bool read(time_point now, std::size_t budget, Take take);
  /// As those of `link`.
  const std::byte* borrow(memory kind = memory::host);
  bool receive(std::byte* destination);
  void release();
  /// Whether messages may have been waiting for a while, and so may have been withdrawn by later ones.
  bool is_stale(time_point now) const noexcept { return now - std::chrono::milliseconds(1) > last_read_; }
  /// Whether the last `read` stopped for its budget.
  bool may_have_more() const noexcept { return may_have_more_; }

  bool is_peer_closing() const noexcept { return is_peer_closing_; }
  /// Why nothing more will arrive, or leave.
  const std::optional<failure>& end() const noexcept { return end_; }
  /// Whether closing would cut off nothing that the peer should still get.
  bool is_flushed() const noexcept { return end_ || (has_said_closing_ && completed_ == sent_); }

 private:
  struct copy {
    envelope head;
    pooled_bytes payload;
    /// Its position among the messages sent, from 1.
    std::uint64_t number;
  };

  link* open_link(memory kind = memory::host) { return shared_.links.use({peer_, shared_.lane}, kind); }
  void hand_over_copies(link& to);
  const envelope* peek();

  int peer_;
  shared_state& shared_;
  credit_account credit_;

  /// Until the link has completed them. It has accepted the first `handed_over_`.
  boost::circular_buffer<copy> copies_;
  std::size_t handed_over_ = 0;
  std::size_t queued_weight_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t completed_ = 0;
  bool has_said_closing_ = false;
  std::optional<failure> send_error_;

  time_point last_read_;
  bool may_have_more_ = false;
  bool is_peer_closing_ = false;
  std::optional<failure> end_;
};

template <class Take>
bool channel::read(time_point now, std::size_t budget, Take take) {
  may_have_more_ = false;
  if (end_) return false;
  last_read_ = now;
  const std::uint64_t before = shared_.traffic;
  try {
    for (std::size_t spent = 0; !may_have_more_; may_have_more_ = spent >= budget) {
      const envelope* const next = peek();
      if (next == nullptr) break;
      spent += std::max<std::size_t>(next->size, min_message_cost);
      if (!take(std::bit_cast<message_header>(next->label), std::size_t{next->size})) break;
      ++shared_.traffic;
    }
  } catch (link_fault& fault) {
    // The peer may have taken our last messages just before it left.
    flush();
    end_ = std::move(fault.cause);
    ++shared_.traffic;
  }
  return shared_.traffic != before;
}

/// For a message that breaks the protocol.
[[noreturn]] void raise_stray(const channel& from);

}  // namespace rondo::detail
