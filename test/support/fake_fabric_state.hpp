#pragma once

// The imitated fabric's objects, and how requests travel between them.

#include "runtime/verbs/library.hpp"
#include "test/support/fake_fabric.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <deque>
#include <list>
#include <map>
#include <mutex>

namespace rondo::test {
namespace fake {

using detail::verbs::library;

inline void demand(bool holds, const char* otherwise) {
  if (holds) return;
  fmt::print(stderr, "the verbs were misused: {}\n", otherwise);
  std::abort();
}

/// Items behind a descriptor that is readable while there are any.
template <class Item>
struct signalled_queue {
  void push(Item item) {
    items.push_back(item);
    ::eventfd_write(file.get(), 1);
  }
  bool pop(Item& item) {
    if (eventfd_t one = 0; ::eventfd_read(file.get(), &one) != 0) return false;
    item = items.front();
    items.pop_front();
    return true;
  }

  detail::descriptor file{detail::descriptor::adopt(::eventfd(0, EFD_SEMAPHORE | EFD_NONBLOCK))};
  std::deque<Item> items;
};

struct device : ibv_device {
  fake_adapter adapter;
  std::uint16_t lid;
  ibv_gid gid;

  bool carries_packets() const { return adapter.is_up && !adapter.is_cut && !adapter.is_gone; }
};

struct context : ibv_context {
  signalled_queue<ibv_async_event> events;
  signalled_queue<int> commands;
};

struct channel : ibv_comp_channel {
  signalled_queue<ibv_cq*> events;
};

struct completion_queue : ibv_cq {
  void push(const ibv_wc& completion) {
    demand(std::cmp_less(entries.size(), cqe), "a completion queue is overrun");
    entries.push_back(completion);
    if (std::exchange(is_armed, false)) static_cast<fake::channel*>(channel)->events.push(this);
  }

  std::deque<ibv_wc> entries;
  bool is_armed = false;
};

struct region : ibv_mr {
  unsigned access;
};

struct request {
  ibv_send_wr given;
  ibv_sge buffer;
  std::vector<std::byte> inline_copy;
};

struct queue_pair : ibv_qp {
  ibv_qp_cap capacity;
  std::uint16_t pkey;
  ibv_qp_attr path;
  bool waits_for_receives;
  std::deque<request> unacknowledged;
  /// How many of those the peer has.
  std::size_t delivered;
  std::deque<std::pair<std::uint64_t, ibv_sge>> receives;
};

inline device& device_of(const ibv_context* opened) { return *static_cast<device*>(opened->device); }
inline std::byte* pointer_to(std::uint64_t address) { return std::bit_cast<std::byte*>(address); }

}  // namespace fake

struct fake_fabric::state {
  fake::device& named(const std::string& name) {
    return *std::ranges::find(devices, name, [](const fake::device& each) { return each.adapter.name; });
  }

  void check_access(const ibv_qp& user, std::uint32_t key, std::uint64_t address, std::size_t size, unsigned access) {
    if (size == 0) return;
    const auto found = regions.find(key);
    fake::demand(found != regions.end(), "a key is unknown");
    const fake::region& memory = *found->second;
    const auto start = std::bit_cast<std::uint64_t>(memory.addr);
    fake::demand(memory.pd == user.pd && (memory.access & access) == access && address >= start &&
                     address + size <= start + memory.length,
                 "a key does not fit its use");
  }

  fake::queue_pair* peer_of(const fake::queue_pair& own) {
    const auto found = queue_pairs.find(own.path.dest_qp_num);
    if (own.state != IBV_QPS_RTS || found == queue_pairs.end()) return nullptr;
    fake::queue_pair& peer = *found->second;
    const fake::device& here = fake::device_of(own.context);
    const fake::device& there = fake::device_of(peer.context);
    const ibv_ah_attr& route = own.path.ah_attr;
    const bool is_addressed =
        there.adapter.is_roce ? std::ranges::equal(route.grh.dgid.raw, there.gid.raw) : route.dlid == there.lid;
    const bool share_partition = ((own.pkey ^ peer.pkey) & 0x7fffU) == 0 && (own.pkey | peer.pkey) > 0x8000;
    const bool is_reached = here.carries_packets() && there.carries_packets() && is_addressed && share_partition &&
                            here.adapter.network == there.adapter.network;
    return is_reached && (peer.state == IBV_QPS_RTR || peer.state == IBV_QPS_RTS) ? &peer : nullptr;
  }

  bool try_deliver(fake::queue_pair& own) {
    fake::queue_pair* const peer = peer_of(own);
    if (peer == nullptr || own.delivered == own.unacknowledged.size()) return false;
    const auto& [given, buffer, inline_copy] = own.unacknowledged[own.delivered];
    const bool takes_receive = given.opcode != IBV_WR_RDMA_WRITE;
    if (takes_receive && peer->receives.empty()) {
      fake::demand(own.waits_for_receives, "no receive is posted");
      return false;
    }
    ++own.delivered;
    if (inline_copy.empty()) check_access(own, buffer.lkey, buffer.addr, buffer.length, 0);
    std::uint64_t target = given.wr.rdma.remote_addr;
    if (given.opcode == IBV_WR_SEND_WITH_IMM) {
      const ibv_sge& slot = peer->receives.front().second;
      fake::demand(buffer.length <= slot.length, "a receive is too short");
      check_access(*peer, slot.lkey, target = slot.addr, buffer.length, IBV_ACCESS_LOCAL_WRITE);
    } else {
      check_access(*peer, given.wr.rdma.rkey, target, buffer.length, IBV_ACCESS_REMOTE_WRITE);
      fake_adapter& writer = fake::device_of(own.context).adapter;
      writer.bytes_written += buffer.length;
      if (takes_receive) writer.bytes_written_with_immediate += buffer.length;
    }
    std::copy_n(inline_copy.empty() ? fake::pointer_to(buffer.addr) : inline_copy.data(), buffer.length,
                fake::pointer_to(target));
    if (!takes_receive) return true;

    const fake_adapter& reader = fake::device_of(peer->context).adapter;
    const bool seems_write = given.opcode == IBV_WR_RDMA_WRITE_WITH_IMM && !reader.mislabels_writes;
    ibv_wc arrival{.wr_id = peer->receives.front().first,
                   .opcode = seems_write ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
                   .byte_len = buffer.length,
                   .wc_flags = IBV_WC_WITH_IMM};
    if (!reader.drops_immediate_data) arrival.imm_data = given.imm_data;
    peer->receives.pop_front();
    static_cast<fake::completion_queue*>(peer->recv_cq)->push(arrival);
    return true;
  }

  static bool try_acknowledge(fake::queue_pair& own) {
    if (own.delivered == 0 || !fake::device_of(own.context).carries_packets()) return false;
    const ibv_send_wr& done = own.unacknowledged.front().given;
    if ((done.send_flags & IBV_SEND_SIGNALED) != 0)
      static_cast<fake::completion_queue*>(own.send_cq)->push({.wr_id = done.wr_id});
    own.unacknowledged.pop_front();
    --own.delivered;
    return true;
  }

  static void flush(fake::queue_pair& own) {
    auto& queue = *static_cast<fake::completion_queue*>(own.send_cq);
    for (const auto& [id, buffer] : std::exchange(own.receives, {})) queue.push({id, IBV_WC_WR_FLUSH_ERR});
    for (const fake::request& each : std::exchange(own.unacknowledged, {}))
      queue.push({each.given.wr_id, IBV_WC_WR_FLUSH_ERR});
    own.delivered = 0;
  }

  void advance(fake::queue_pair& own) {
    if (own.state == IBV_QPS_ERR) flush(own);
    while (!is_held && (try_acknowledge(own) || try_deliver(own))) continue;
  }

  void advance_all() {
    for (const auto& [number, each] : queue_pairs) advance(*each);
  }

  std::mutex mutex;
  fake::library real = fake::library::instance();
  std::list<fake::device> devices;
  std::vector<fake::context*> contexts;
  std::map<std::uint32_t, fake::queue_pair*> queue_pairs;
  std::map<std::uint32_t, fake::region*> regions;
  std::uint32_t last_number = 0;
  totals counts;
  std::size_t most_pinned = std::numeric_limits<std::size_t>::max();
  bool is_held = false;
};

namespace fake {

/// Makes `table` hold verbs that act on `target`.
void put_verbs_in(library& table, fake_fabric::state& target);

}  // namespace fake
}  // namespace rondo::test
