#include "net/shm/block_exchange.hpp"

#include "runtime/errors/raise.hpp"

#include <bit>
#include <utility>

namespace rondo::detail {

block_exchange::block_exchange(std::size_t block_size, bool dialled, std::atomic<std::uint32_t>& to_peer,
                               const std::atomic<std::uint32_t>& from_peer)
    : block_size_(block_size), to_peer_(to_peer), from_peer_(from_peer), spare_(dialled ? 0 : 1) {
  for (std::uint32_t block = spare_ + 2; block < block_count; block += 2) free_.push_back(block);
}

std::optional<block_exchange::extent> block_exchange::reserve(std::size_t size) {
  if (size > block_size_) raise(errc::protocol_error, "a message of {} bytes does not fit the link", size);
  kept_since_writing_ = 0;
  const std::size_t whole_lines = (size + 63) / 64 * 64;
  if (whole_lines > room_) {
    // The word's cache line is the peer's, so it is read only when it could matter.
    if (free_.empty()) collect();
    if (free_.empty()) {
      if (!std::exchange(has_spare_, false)) return std::nullopt;
      room_ = 0;
      return extent{spare_ * block_size_, true};
    }
    write_at_ = free_.back() * block_size_;
    room_ = block_size_;
    free_.pop_back();
  }
  room_ -= whole_lines;
  // Small payloads share a block, unless the two ends take turns and there are blocks to spare.
  const bool takes_turns = std::exchange(has_read_since_writing_, false) && free_.size() >= 2;
  if (takes_turns || room_ < whole_lines) room_ = 0;
  return extent{std::exchange(write_at_, write_at_ + whole_lines), room_ == 0};
}

void block_exchange::collect() {
  const std::uint32_t handed = from_peer_.load(std::memory_order_acquire);
  const std::uint32_t fresh = handed ^ std::exchange(taken_, handed);
  for (std::uint32_t block = 0; fresh != 0 && block < block_count; ++block) {
    if (((fresh >> block) & 1U) == 0) continue;
    if (block == spare_) {
      has_spare_ = true;
    } else {
      free_.insert(free_.begin(), block);
    }
  }
}

bool block_exchange::consume(extent read) {
  const std::uint32_t given_before = given_;
  const auto block = static_cast<std::uint32_t>(read.offset >> std::countr_zero(block_size_));
  if (reading_ && reading_ != block) keep(*reading_);
  reading_ = read.ends_block ? std::nullopt : std::optional(block);
  if (read.ends_block) keep(block);
  has_read_since_writing_ = true;
  return given_ != given_before;
}

void block_exchange::keep(std::uint32_t block) {
  if (block == 1 - spare_) return hand_over(block);
  collect();
  free_.push_back(block);
  kept_since_writing_ = std::min(kept_since_writing_ + 1, block_count);
  const std::uint32_t most = kept_since_writing_ == block_count ? most_kept_by_reader : most_kept;
  for (; free_.size() + (room_ > 0 ? 1 : 0) > most; free_.erase(free_.begin())) hand_over(free_.front());
}

void block_exchange::hand_over(std::uint32_t block) {
  given_ ^= 1U << block;
  to_peer_.store(given_, std::memory_order_release);
}

}  // namespace rondo::detail
