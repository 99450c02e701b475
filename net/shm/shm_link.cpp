#include "net/shm/shm_link.hpp"

#include "runtime/errors/raise.hpp"
#include "runtime/os/copy.hpp"
#include "runtime/os/processor.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace rondo::detail {
namespace {

using shm::cell;
using shm::channel;

// Each cell is a cache line that must come from the other core. Asking for it this early hides that wait.
constexpr std::uint32_t cells_ahead = 8;
constexpr std::uint32_t cells_in_a_report = 16;
// Below this, a copy costs less than waiting for the peer to have read the original.
constexpr std::size_t smallest_loan = 8192;

std::span<std::byte> blocks_in(const mapping& memory) {
  const std::size_t size = memory.size() - (2 * sizeof(channel));
  if (memory.size() < 2 * sizeof(channel) || !std::has_single_bit(size / block_exchange::block_count) ||
      size % (block_exchange::block_count * sizeof(cell)) != 0) {
    raise(errc::protocol_error, "the peer's shared memory has {} bytes, which fits no link", memory.size());
  }
  return {memory.data() + (2 * sizeof(channel)), size};
}

}  // namespace

descriptor shm_link::create_memory(std::size_t largest_message) {
  const std::size_t blocks = block_exchange::block_count * std::bit_ceil(std::max(largest_message, sizeof(cell)));
  return create_memory_file("rondo-link", (2 * sizeof(channel)) + blocks);
}

shm_link::shm_link(descriptor connection, const descriptor& memory, bool dialled,
                   std::shared_ptr<const segment_registry> segments)
    : connection_(std::move(connection)),
      memory_(map_memory_file(memory, mapping::access::read_write)),
      blocks_(blocks_in(memory_)),
      out_(reinterpret_cast<channel*>(memory_.data()) + (dialled ? 0 : 1)),
      in_(reinterpret_cast<channel*>(memory_.data()) + (dialled ? 1 : 0)),
      exchange_(blocks_.size() / block_exchange::block_count, dialled, in_->handed_over, out_->handed_over),
      segments_(std::move(segments)) {}

shm_link::~shm_link() {
  if (!memory_.is_present()) return;
  out_->closed = 1;
  // Whatever the user writes to a lent buffer from now on must be seen after the flag.
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

bool shm_link::try_send(const label& head, std::span<const std::byte> payload, lending mode) {
  if (!has_free_cell()) return refuse_send();
  cell& slot = out_->cell_for(sent_);
  std::optional<cell::location> where;
  if (payload.size() <= slot.body.size()) {
    std::ranges::copy(payload, slot.body.begin());
  } else {
    if (mode == lending::allowed && payload.size() >= smallest_loan) where = lend(payload);
    if (!where) where = copy_to_block(payload);
    if (!where) return refuse_send();
    std::memcpy(slot.body.data(), &*where, sizeof *where);
  }
  slot.head = {head, static_cast<std::uint32_t>(payload.size())};
  was_lent_[sent_ % channel::cell_count] = where && where->segment != 0;
  // Sequentially consistent, like the sleeper's flag: either it sees this message or we see it asleep.
  slot.sequence = ++sent_;
  if (sent_ + cells_ahead - peer_consumed_ < channel::cell_count)
    prefetch_for_writing(&out_->cell_for(sent_ + cells_ahead));
  found_in_a_row_ = 0;
  waiting_for_ &= ~shm::wants_room;
  wake_peer(shm::wants_message);
  return true;
}

bool shm_link::refuse_send() {
  wait_for(shm::wants_room);
  return false;
}

std::optional<cell::location> shm_link::lend(std::span<const std::byte> payload) {
  const std::shared_ptr<segment> home = segments_->find(payload);
  if (!home) return std::nullopt;
  if (!exported_.contains(home->id())) {
    if (!try_send_file(connection_.get(), home->id(), home->file())) return std::nullopt;
    std::erase_if(exported_, [](const auto& entry) { return entry.second.expired(); });
    exported_.emplace(home->id(), home);
  }
  return cell::location{home->id(), segment::header_size + (payload.data() - home->data())};
}

std::optional<cell::location> shm_link::copy_to_block(std::span<const std::byte> payload) {
  std::optional<block_exchange::extent> room = exchange_.reserve(payload.size());
  // A sender that goes to sleep is woken by a change in this count, so it must have seen the latest.
  if (!room && refresh_consumed()) room = exchange_.reserve(payload.size());
  if (!room) return std::nullopt;
  copy_out_(blocks_.data() + room->offset, payload);
  return cell::location{0, room->offset, room->ends_block ? 1U : 0U};
}

bool shm_link::has_free_cell() {
  if (sent_ - peer_consumed_ == channel::cell_count && !refresh_consumed()) return false;
  // A cell's `was_lent_` must have been looked at before the cell is used again.
  return sent_ - completed_ < channel::cell_count || unfinished_sends() < channel::cell_count;
}

// The counter's cache line is the receiver's, so it is read only when it could matter.
bool shm_link::refresh_consumed() {
  const std::uint32_t consumed = out_->consumed;
  if (std::exchange(peer_consumed_, consumed) == consumed) return false;
  has_peer_advanced_ = true;
  return true;
}

std::size_t shm_link::unfinished_sends() {
  for (; completed_ != sent_; ++completed_) {
    const auto is_read = [&] { return sent_ - peer_consumed_ < sent_ - completed_; };
    if (!was_lent_[completed_ % channel::cell_count] || is_read() || (refresh_consumed() && is_read())) continue;
    wait_for(shm::wants_room);
    return sent_ - completed_;
  }
  return 0;
}

const envelope* shm_link::peek() {
  if (payload_ != nullptr) return &incoming_;
  const cell& slot = in_->cell_for(received_);
  if (slot.sequence != received_ + 1) {
    found_in_a_row_ = 0;
    wait_for(shm::wants_message);
    return nullptr;
  }
  if (++found_in_a_row_ % cells_ahead == 0) read_ahead();
  waiting_for_ &= ~shm::wants_message;
  incoming_ = slot.head;
  if (incoming_.size > slot.body.size()) {
    std::memcpy(&payload_location_.emplace(), slot.body.data(), sizeof(cell::location));
    payload_ = locate(*payload_location_);
  } else {
    payload_location_.reset();
    payload_ = slot.body.data();
  }
  return &incoming_;
}

// Only a receiver that is well behind does this, since it would otherwise take lines that the sender is about to write.
void shm_link::read_ahead() const noexcept {
  const std::uint32_t last = received_ + (2 * cells_ahead);
  if (in_->cell_for(last).sequence.load(std::memory_order_relaxed) != last + 1) return;
  for (std::uint32_t message = last - cells_ahead; message != last; ++message)
    __builtin_prefetch(&in_->cell_for(message));
}

const std::byte* shm_link::locate(cell::location where) {
  std::span<const std::byte> region = blocks_;
  if (where.segment != 0) {
    if (!imported_.contains(where.segment)) read_socket();
    const auto found = imported_.find(where.segment);
    if (found == imported_.end()) raise(errc::connection_ended, "the peer took its buffer back");
    region = {found->second.data(), found->second.size()};
  }
  if (where.offset > region.size() || incoming_.size > region.size() - where.offset) {
    raise(errc::protocol_error, "a message lies outside the shared memory");
  }
  return region.data() + where.offset;
}

void shm_link::read_socket() {
  try {
    while (const std::optional<passed_file> received = try_receive_file(connection_.get())) {
      if (!received->file) continue;
      if (payload_ == nullptr) {
        std::erase_if(imported_, [](const auto& entry) {
          return reinterpret_cast<const segment::header*>(entry.second.data())->retired != 0;
        });
      }
      imported_.emplace(received->number, map_memory_file(received->file, mapping::access::read));
    }
  } catch (const error& trouble) {
    if (trouble.code() != errc::connection_ended) throw;
    hung_up_ = true;
  }
}

bool shm_link::receive(std::byte* destination) {
  copy_bytes(destination, payload_, incoming_.size);
  release();
  return true;
}

void shm_link::release() {
  bool is_awaited = false;
  if (payload_location_ && payload_location_->segment == 0) {
    is_awaited = exchange_.consume({payload_location_->offset, payload_location_->ends_block != 0});
  } else if (payload_location_) {
    is_awaited = true;
    // As with a seqlock: what was read is good only if the owner had not given up by the end of the reading.
    std::atomic_thread_fence(std::memory_order_acquire);
    if (in_->closed != 0) raise(errc::connection_ended, "the peer took its buffer back");
  }
  payload_ = nullptr;
  // A sender that is short of cells watches this count, and each report would then cost both ends a cache miss.
  if (++received_ % cells_in_a_report != 0 && !is_awaited) return;
  in_->consumed = received_;
  wake_peer(shm::wants_room);
}

void shm_link::wake_peer(std::uint32_t reason) {
  if ((in_->sleeping_for & reason) != 0 && in_->sleeping_for.exchange(0) != 0) send_wakeup(connection_.get());
}

void shm_link::wait_for(std::uint32_t reason) {
  waiting_for_ |= reason;
  // The peer's last act may have come between the caller's look and this one.
  if (peer_is_gone() && !has_come(reason)) raise(errc::connection_ended, "the connection ended");
}

bool shm_link::peer_is_gone() const noexcept { return hung_up_ || in_->closed != 0; }

bool shm_link::has_come(std::uint32_t reasons) const noexcept {
  return ((reasons & shm::wants_message) != 0 && in_->cell_for(received_).sequence == received_ + 1) ||
         ((reasons & shm::wants_room) != 0 && out_->consumed != peer_consumed_);
}

wakeup shm_link::prepare_sleep() {
  const std::uint32_t reasons = std::exchange(waiting_for_, 0);
  const bool had_advanced = std::exchange(has_peer_advanced_, false);
  if (reasons == 0) return {};
  if (had_advanced && (reasons & shm::wants_room) != 0) return {.now = true};
  read_socket();
  out_->sleeping_for = reasons;
  if (has_come(reasons) || peer_is_gone()) return {.now = true};
  return {.readable = descriptors()};
}

}  // namespace rondo::detail
