// What an RDMA link's user does to it. ib_link_events.cpp has what the adapter and the peer do.

#include "net/ib/ib_link.hpp"

#include "runtime/os/copy.hpp"

#include <endian.h>

#include <algorithm>
#include <cstring>

namespace rondo::detail {

ib_link::ib_link(std::unique_ptr<ib_endpoint> connected, descriptor connection,
                 std::shared_ptr<const memory_registry> registered, logger log)
    : connection_(std::move(connection)),
      registered_(std::move(registered)),
      log_(std::move(log)),
      departures_(connected->shape().depth),
      end_(std::move(connected)),
      shape_(end_->shape()),
      arrivals_(shape_.depth) {}

ib_link::~ib_link() { say_farewell(); }

bool ib_link::try_send(const label& head, std::span<const std::byte> payload, lending /*mode*/) {
  if (payload.size() > shape_.largest_message)
    raise(errc::invalid_argument, "a message of {} bytes is too long for its link", payload.size());
  const bool is_small = ib_shape::fits_slot(payload.size());
  const std::uint64_t ring_end = is_small ? write_position_ : shape_.after(write_position_, payload.size());
  // Part of the send queue is kept for returning credit.
  const auto has_room = [&] {
    return sent_ - freed_ < shape_.depth && ring_end - freed_position_ <= shape_.ring() &&
           free_requests() >= shape_.requests_for_a_message() + shape_.depth;
  };
  if (!has_room()) poll();
  if (fault_ || peers_farewell_) raise_end();
  if (!has_room()) return false;

  const envelope outgoing{head, static_cast<std::uint32_t>(payload.size())};
  departure& record = departure_of(sent_);
  if (is_small) {
    send_to_slot(outgoing, payload);
  } else {
    write_to_ring(outgoing, payload, record.source);
  }
  record.last_request = posted_;
  record.ring_end = write_position_ = ring_end;
  ++sent_;
  return true;
}

void ib_link::send_to_slot(const envelope& head, std::span<const std::byte> payload) {
  std::byte* const slot = end_->outbound().slot(sent_ % shape_.depth);
  std::memcpy(slot, &head, sizeof head);
  std::ranges::copy(payload, slot + sizeof head);
  post(IBV_WR_SEND_WITH_IMM, to_buffer({slot, sizeof head + payload.size()}, end_->outbound().region()), true);
}

void ib_link::write_to_ring(const envelope& head, std::span<const std::byte> payload,
                            std::shared_ptr<registered_range>& source) {
  const std::size_t offset = write_position_ % shape_.ring();
  std::byte* const copy = end_->outbound().at(offset);
  std::memcpy(copy, &head, sizeof head);
  source = registered_->find(payload);
  if (const verbs::memory_region* pinned = source ? source->pinned_on(end_->queues().adapter(), log_) : nullptr) {
    write({copy, sizeof head}, end_->outbound().region(), offset, false);
    write(payload, *pinned, offset + ib_shape::ring_header, true);
  } else {
    copy_bytes(copy + ib_shape::ring_header, payload.data(), payload.size());
    write({copy, ib_shape::ring_header + payload.size()}, end_->outbound().region(), offset, true);
  }
}

void ib_link::write(std::span<const std::byte> bytes, const verbs::memory_region& region, std::size_t offset,
                    bool is_last) {
  for (; bytes.size() > shape_.longest_write; offset += shape_.longest_write) {
    post(IBV_WR_RDMA_WRITE, to_buffer(bytes.first(shape_.longest_write), region), false, offset);
    bytes = bytes.subspan(shape_.longest_write);
  }
  post(is_last ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE, to_buffer(bytes, region), is_last, offset);
}

void ib_link::post(ibv_wr_opcode verb, ibv_sge buffer, bool signalled, std::size_t offset) {
  // To some adapters, a buffer of no length is one of 2 GiB.
  ibv_send_wr request{.wr_id = posted_ + 1, .sg_list = &buffer, .num_sge = buffer.length > 0 ? 1 : 0, .opcode = verb};
  if (signalled) request.send_flags |= IBV_SEND_SIGNALED;
  if (buffer.length > 0 && buffer.length <= end_->queues().inline_bytes()) request.send_flags |= IBV_SEND_INLINE;
  if (verb != IBV_WR_SEND_WITH_IMM) request.wr.rdma = {end_->peer().ring_address + offset, end_->peer().ring_key};
  if (verb != IBV_WR_RDMA_WRITE) {
    request.imm_data = htobe32(static_cast<std::uint32_t>(consumed_));
    reported_ = consumed_;
    reported_position_ = consumed_position_;
  }
  end_->queues().post(request);
  ++posted_;
  unsignalled_ = signalled ? 0 : unsignalled_ + 1;
}

// What is held back here leaves the peer room for any message.
void ib_link::return_credit() {
  const bool is_due = 2 * (consumed_ - reported_) >= shape_.depth ||
                      consumed_position_ - reported_position_ >= shape_.longest_footprint();
  if (is_due && free_requests() > 0 && !fault_ && !peers_farewell_)
    post(IBV_WR_SEND_WITH_IMM, {}, unsignalled_ + 1 >= shape_.depth);
}

std::size_t ib_link::unfinished_sends() {
  if (completed_ < sent_) poll();
  // An acknowledgement may be lost as the peer ends. Its farewell then says what arrived.
  if (completed_ < sent_ && fault_) listen();
  if (completed_ < sent_ && (fault_ || peers_farewell_)) raise_end();
  return sent_ - completed_;
}

const envelope* ib_link::peek() {
  if (arrivals_.empty()) poll();
  if (!arrivals_.empty()) return &arrivals_.front().head;
  if (fault_ || (peers_farewell_ && consumed_ >= peers_farewell_->delivered)) raise_end();
  return nullptr;
}

bool ib_link::receive(std::byte* destination) {
  copy_bytes(destination, arrivals_.front().payload, arrivals_.front().head.size);
  release();
  return true;
}

void ib_link::release() {
  if (!fault_) end_->post_receive(arrivals_.front().slot);
  consumed_position_ = arrivals_.front().ring_end;
  arrivals_.pop_front();
  ++consumed_;
  return_credit();
}

wakeup ib_link::prepare_sleep() {
  listen();
  poll(true);
  return {.now = std::exchange(has_news_, false),
          .readable = {fault_ ? -1 : descriptors()[0], peers_farewell_ ? -1 : descriptors()[1]}};
}

std::array<int, 2> ib_link::descriptors() const noexcept {
  return {end_->queues().completions().channel(), connection_.get()};
}

bool ib_link::drain() {
  listen();
  poll();
  if (completed_ < sent_ && !fault_ && !peers_farewell_) return false;
  say_farewell();
  return true;
}

}  // namespace rondo::detail
