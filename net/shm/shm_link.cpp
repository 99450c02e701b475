#include "net/shm/shm_link.hpp"

#include "runtime/errors/raise.hpp"
#include "runtime/os/copy.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace rondo::detail {
namespace {

using shm::cell;
using shm::channel;

constexpr std::size_t messages_in_ring = 4;
// Below this, a copy costs less than waiting for the peer to have read the original.
constexpr std::size_t smallest_loan = 8192;

descriptor make_doorbell() {
  descriptor doorbell = descriptor::open([] { return ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); });
  if (!doorbell) raise_system("creating an eventfd");
  return doorbell;
}

std::size_t ring_size_of(const mapping& memory) {
  const std::size_t size = memory.size() / 2 - sizeof(channel);
  if (memory.size() < 2 * sizeof(channel) || !std::has_single_bit(size)) {
    raise(errc::protocol_error, "the peer's shared memory has {} bytes, which fits no link", memory.size());
  }
  return size;
}

}  // namespace

shm_parts shm_parts::create(std::size_t largest_message) {
  const std::size_t ring_size = std::bit_ceil(messages_in_ring * std::max(largest_message, sizeof(cell)));
  return {create_memory_file("rondo-link", 2 * (sizeof(channel) + ring_size)), {make_doorbell(), make_doorbell()}};
}

shm_parts shm_parts::unpack(passed_files received) {
  if (received.files.size() != 3) raise(errc::protocol_error, "the peer passed {} descriptors", received.files.size());
  return {std::move(received.files[0]), {std::move(received.files[1]), std::move(received.files[2])}};
}

void shm_parts::send_over(int connection) const {
  if (!try_send_files(connection, 0, std::array{memory.get(), doorbells[0].get(), doorbells[1].get()})) {
    raise_system("passing shared memory", EMFILE);
  }
}

shm_link::shm_link(descriptor connection, shm_parts parts, bool dialled,
                   std::shared_ptr<const segment_registry> segments)
    : connection_(std::move(connection)),
      doorbell_(std::move(parts.doorbells.at(dialled ? 0 : 1))),
      peer_doorbell_(std::move(parts.doorbells.at(dialled ? 1 : 0))),
      memory_(map_memory_file(parts.memory, mapping::access::read_write)),
      ring_size_(ring_size_of(memory_)),
      out_(reinterpret_cast<channel*>(memory_.data()) + (dialled ? 0 : 1)),
      in_(reinterpret_cast<channel*>(memory_.data()) + (dialled ? 1 : 0)),
      out_ring_(memory_.data() + (2 * sizeof(channel)) + (dialled ? 0 : ring_size_)),
      in_ring_(memory_.data() + (2 * sizeof(channel)) + (dialled ? ring_size_ : 0)),
      segments_(std::move(segments)) {}

shm_link::~shm_link() {
  if (!memory_.is_present()) return;
  out_->closed = 1;
  // Whatever the user writes to a lent buffer from now on must be seen after the flag.
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

bool shm_link::try_send(const label& head, std::span<const std::byte> payload, lending mode) {
  if (!has_free_cell()) return refuse_send();
  cell& slot = out_->cells[sent_ % channel::cell_count];
  std::optional<cell::location> where;
  if (payload.size() <= slot.body.size()) {
    std::ranges::copy(payload, slot.body.begin());
  } else {
    if (mode == lending::allowed && payload.size() >= smallest_loan) where = lend(payload);
    if (!where) {
      const std::optional<std::uint64_t> offset = reserve(payload.size());
      if (!offset) return refuse_send();
      copy_out_(out_ring_ + *offset, payload);
      where = {0, *offset};
    }
    std::memcpy(slot.body.data(), &*where, sizeof *where);
  }
  slot.head = {head, static_cast<std::uint32_t>(payload.size())};
  history_[sent_ % channel::cell_count] = {ring_written_, where && where->segment != 0};
  // Sequentially consistent, like the sleeper's flag: either it sees this message or we see it asleep.
  slot.sequence = ++sent_;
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
    if (!try_send_files(connection_.get(), home->id(), std::array{home->file()})) return std::nullopt;
    std::erase_if(exported_, [](const auto& entry) { return entry.second.expired(); });
    exported_.emplace(home->id(), home);
  }
  return cell::location{home->id(), segment::header_size + (payload.data() - home->data())};
}

std::optional<std::uint64_t> shm_link::reserve(std::size_t size) {
  if (size > ring_size_ / 2) raise(errc::protocol_error, "a message of {} bytes does not fit the link", size);
  const std::uint64_t padded = (size + sizeof(cell) - 1) / sizeof(cell) * sizeof(cell);
  const std::uint64_t before_wrap = ring_size_ - (ring_written_ & (ring_size_ - 1));
  const std::uint64_t start = ring_written_ + (padded > before_wrap ? before_wrap : 0);
  const auto fits = [&] { return start + padded - ring_freed_ <= ring_size_; };
  if (!fits() && !(refresh_consumed() && fits())) return std::nullopt;
  ring_written_ = start + padded;
  return start & (ring_size_ - 1);
}

bool shm_link::has_free_cell() {
  if (sent_ - peer_consumed_ == channel::cell_count && !refresh_consumed()) return false;
  // The history of a cell must have been looked at before the cell is used again.
  return sent_ - completed_ < channel::cell_count || unfinished_sends() < channel::cell_count;
}

// The counter's cache line is the receiver's, so it is read only when it could matter.
bool shm_link::refresh_consumed() {
  const std::uint32_t consumed = out_->consumed;
  if (consumed == peer_consumed_) return false;
  peer_consumed_ = consumed;
  ring_freed_ = history_[(consumed - 1) % channel::cell_count].ring_end;
  return true;
}

std::size_t shm_link::unfinished_sends() {
  for (; completed_ != sent_; ++completed_) {
    const auto is_read = [&] { return sent_ - peer_consumed_ < sent_ - completed_; };
    if (!history_[completed_ % channel::cell_count].lent || is_read() || (refresh_consumed() && is_read())) continue;
    wait_for(shm::wants_room);
    return sent_ - completed_;
  }
  return 0;
}

const envelope* shm_link::peek() {
  if (payload_ != nullptr) return &incoming_;
  const cell& slot = in_->cells[received_ % channel::cell_count];
  if (slot.sequence != received_ + 1) {
    wait_for(shm::wants_message);
    return nullptr;
  }
  waiting_for_ &= ~shm::wants_message;
  incoming_ = slot.head;
  cell::location where{};
  if (incoming_.size > slot.body.size()) std::memcpy(&where, slot.body.data(), sizeof where);
  payload_is_lent_ = where.segment != 0;
  payload_ = incoming_.size > slot.body.size() ? locate(where) : slot.body.data();
  return &incoming_;
}

const std::byte* shm_link::locate(cell::location where) {
  std::span<const std::byte> region(in_ring_, ring_size_);
  if (where.segment != 0) {
    if (!imported_.contains(where.segment)) import_segments();
    const auto found = imported_.find(where.segment);
    if (found == imported_.end()) raise(errc::connection_ended, "the peer took its buffer back");
    region = {found->second.data(), found->second.size()};
  }
  if (where.offset > region.size() || incoming_.size > region.size() - where.offset) {
    raise(errc::protocol_error, "a message lies outside the shared memory");
  }
  return region.data() + where.offset;
}

void shm_link::import_segments() {
  try {
    while (const std::optional<passed_files> received = try_receive_files(connection_.get())) {
      if (payload_ == nullptr) {
        std::erase_if(imported_, [](const auto& entry) {
          return reinterpret_cast<const segment::header*>(entry.second.data())->retired != 0;
        });
      }
      imported_.emplace(received->number, map_memory_file(received->files[0], mapping::access::read));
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
  if (payload_is_lent_) {
    // As with a seqlock: what was read is good only if the owner had not given up by the end of the reading.
    std::atomic_thread_fence(std::memory_order_acquire);
    if (in_->closed != 0) raise(errc::connection_ended, "the peer took its buffer back");
  }
  payload_ = nullptr;
  in_->consumed = ++received_;
  wake_peer(shm::wants_room);
}

void shm_link::wake_peer(std::uint32_t reason) {
  if ((in_->sleeping_for & reason) != 0 && in_->sleeping_for.exchange(0) != 0) ::eventfd_write(peer_doorbell_.get(), 1);
}

void shm_link::wait_for(std::uint32_t reason) {
  waiting_for_ |= reason;
  // The peer's last act may have come between the caller's look and this one.
  if (peer_is_gone() && !has_come(reason)) raise(errc::connection_ended, "the connection ended");
}

bool shm_link::peer_is_gone() const noexcept { return hung_up_ || in_->closed != 0; }

bool shm_link::has_come(std::uint32_t reasons) const noexcept {
  return ((reasons & shm::wants_message) != 0 &&
          in_->cells[received_ % channel::cell_count].sequence == received_ + 1) ||
         ((reasons & shm::wants_room) != 0 && out_->consumed != peer_consumed_);
}

wakeup shm_link::prepare_sleep() {
  const std::uint32_t reasons = std::exchange(waiting_for_, 0);
  if (reasons == 0) return {};
  eventfd_t rings = 0;
  ::eventfd_read(doorbell_.get(), &rings);
  import_segments();
  out_->sleeping_for = reasons;
  if (has_come(reasons) || peer_is_gone()) return {.now = true};
  return {.readable = descriptors()};
}

}  // namespace rondo::detail
