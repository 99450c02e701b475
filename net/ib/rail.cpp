#include "net/ib/rail.hpp"

#include "net/crypto/random.hpp"
#include "runtime/async/task_group.hpp"

#include <endian.h>

#include <algorithm>
#include <bit>

namespace rondo::detail {
namespace {

// Packets of an earlier connection between queue pairs with these numbers are then out of sequence.
std::uint32_t random_packet_number() {
  std::uint32_t number = 0;
  random_bytes(std::as_writable_bytes(std::span(&number, 1)));
  return number & 0xff'ffffU;
}

}  // namespace

ibv_ah_attr route_between(const ib_port& own, const port_address& peer, const options& settings) {
  const port_address& here = own.address;
  ibv_ah_attr route{.dlid = here.is_roce ? std::uint16_t{0} : peer.lid,
                    .sl = static_cast<std::uint8_t>(settings.ib_sl),
                    .port_num = here.number};
  const auto target = std::bit_cast<ibv_gid>(peer.gid);
  if (here.is_roce || here.needs_global_route || peer.needs_global_route ||
      target.global.subnet_prefix != std::bit_cast<ibv_gid>(here.gid).global.subnet_prefix) {
    route.is_global = 1;
    route.grh = {.dgid = target,
                 .sgid_index = static_cast<std::uint8_t>(own.gid.gid_index),
                 .hop_limit = 255,
                 .traffic_class = static_cast<std::uint8_t>(settings.ib_tc)};
  }
  return route;
}

immediate immediate_of(const ibv_wc& completion) {
  if ((completion.wc_flags & IBV_WC_WITH_IMM) == 0) raise(errc::protocol_error, "an RDMA message lacks immediate data");
  return immediate::unpack(be32toh(completion.imm_data));
}

rail::rail(std::shared_ptr<verbs::queue_pair> queues, ib_port own, port_address peer, const ib_shape& shape)
    : queues_(std::move(queues)),
      own_(std::move(own)),
      peer_(std::move(peer)),
      first_packet_(random_packet_number()),
      capacity_(shape.sends()),
      longest_write_(shape.longest_write),
      retries_if_unready_(shape.retries_if_unready) {
  requests_.reserve(shape.requests_for_a_message());
  buffers_.reserve(shape.requests_for_a_message());
}

asio::awaitable<void> rail::connect(rail_address peer, const options& settings, clock::duration patience) {
  const verbs::path way{.address = route_between(own_, peer_, settings),
                        .mtu = static_cast<ibv_mtu>(std::min(own_.address.mtu, peer_.mtu)),
                        .queue_pair = peer.queue_pair,
                        .first_packet_in = peer.first_packet,
                        .first_packet_out = first_packet_,
                        .timeout = static_cast<std::uint8_t>(settings.ib_timeout),
                        .retries_if_unready = retries_if_unready_};
  const time_point give_up = clock::now() + patience;
  for (int tries = 1; !queues_->try_connect(way); ++tries) {
    if (tries > 1 && clock::now() >= give_up)
      raise(errc::rdma_failed, "{}: finding the next hop timed out {} times", name(), tries);
    co_await sleep_until(clock::now() + std::chrono::milliseconds(10 * tries));
  }
}

void rail::write(std::span<const std::byte> bytes, const verbs::memory_region& region, remote_buffer target) {
  while (!bytes.empty()) {
    const std::size_t piece = std::min<std::size_t>(bytes.size(), longest_write_);
    add_request(IBV_WR_RDMA_WRITE, region.buffer(bytes.first(piece))).wr.rdma = {target.address, target.key};
    bytes = bytes.subspan(piece);
    target.address += piece;
  }
}

void rail::announce(immediate header, remote_buffer target) {
  add_request(IBV_WR_RDMA_WRITE_WITH_IMM, {}).wr.rdma = {target.address, target.key};
  post_with(header);
}

void rail::send(ibv_sge bytes, immediate header) {
  add_request(IBV_WR_SEND_WITH_IMM, bytes);
  post_with(header);
}

ibv_send_wr& rail::add_request(ibv_wr_opcode verb, ibv_sge bytes) {
  // To some adapters, a buffer of no length is one of 2 GiB.
  const bool is_empty = bytes.length == 0;
  return requests_.emplace_back(
      ibv_send_wr{.wr_id = ++posted_ & verbs::queue_pair::id_mask,
                  .sg_list = &buffers_.emplace_back(bytes),
                  .num_sge = is_empty ? 0 : 1,
                  .opcode = verb,
                  .send_flags = !is_empty && is_inline(bytes.length) ? unsigned{IBV_SEND_INLINE} : 0});
}

// The completion of the last request stands for all.
void rail::post_with(immediate header) {
  requests_.back().imm_data = htobe32(header.pack());
  requests_.back().send_flags |= IBV_SEND_SIGNALED;
  queues_->post(requests_);
  requests_.clear();
  buffers_.clear();
}

void rail::retire(const ibv_wc& completion) noexcept {
  retired_ += (verbs::queue_pair::id_of(completion) - retired_) & verbs::queue_pair::id_mask;
}

std::string rail::describe() const {
  return fmt::format("{}, {}, MTU {}", own_.address.name(), own_.addressing(),
                     mtu_bytes(std::min(own_.address.mtu, peer_.mtu)));
}

}  // namespace rondo::detail
