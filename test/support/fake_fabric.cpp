#include "test/support/fake_fabric.hpp"

#include "runtime/verbs/library.hpp"

#include <endian.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <mutex>

namespace rondo::test {
namespace fake {

using detail::verbs::library;

void demand(bool holds, const char* otherwise) {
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

device& device_of(const ibv_context* opened) { return *static_cast<device*>(opened->device); }
std::byte* pointer_to(std::uint64_t address) { return std::bit_cast<std::byte*>(address); }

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

// The verbs. Each is called with the fabric locked.
namespace fake {

fake_fabric::state* fabric = nullptr;

template <auto Verb>
constexpr auto locked = nullptr;
template <class Result, class... Arguments, Result (*Verb)(Arguments...)>
constexpr auto locked<Verb> = +[](Arguments... arguments) {
  const std::lock_guard lock(fabric->mutex);
  return Verb(arguments...);
};

int poll_cq(ibv_cq* polled, int most, ibv_wc* found) {
  if (device_of(polled->context).adapter.is_gone) return 0;
  std::deque<ibv_wc>& entries = static_cast<completion_queue*>(polled)->entries;
  const int count = std::min(most, static_cast<int>(entries.size()));
  std::copy_n(entries.begin(), count, found);
  entries.erase(entries.begin(), entries.begin() + count);
  return count;
}

int req_notify_cq(ibv_cq* queue, int /*solicited_only*/) {
  static_cast<completion_queue*>(queue)->is_armed = true;
  return 0;
}

int post_send(ibv_qp* pair, ibv_send_wr* next, ibv_send_wr** /*refused*/) {
  auto& own = *static_cast<queue_pair*>(pair);
  for (; next != nullptr; next = next->next) {
    demand(own.unacknowledged.size() < own.capacity.max_send_wr, "a send queue is overrun");
    request& added = own.unacknowledged.emplace_back(request{*next, next->num_sge > 0 ? *next->sg_list : ibv_sge()});
    if ((next->send_flags & IBV_SEND_INLINE) == 0) continue;
    demand(added.buffer.length <= own.capacity.max_inline_data, "more is inline than was granted");
    added.inline_copy.assign(pointer_to(added.buffer.addr), pointer_to(added.buffer.addr + added.buffer.length));
  }
  fabric->advance(own);
  return 0;
}

int post_recv(ibv_qp* pair, ibv_recv_wr* next, ibv_recv_wr** /*refused*/) {
  auto& own = *static_cast<queue_pair*>(pair);
  demand(own.receives.size() < own.capacity.max_recv_wr, "a receive queue is overrun");
  own.receives.emplace_back(next->wr_id, next->num_sge > 0 ? *next->sg_list : ibv_sge());
  fabric->advance(own);
  if (queue_pair* const peer = fabric->peer_of(own)) fabric->advance(*peer);
  return 0;
}

ibv_device** get_device_list(int* count) {
  ++fabric->counts.surveys;
  auto* const list = new ibv_device*[fabric->devices.size()];
  *count = 0;
  for (device& each : fabric->devices) {
    if (!each.adapter.is_gone) list[(*count)++] = &each;
  }
  return list;
}

ibv_context* open_device(ibv_device* chosen) {
  auto* const made = fabric->contexts.emplace_back(new context{});
  made->device = chosen;
  made->cmd_fd = made->commands.file.get();
  made->async_fd = made->events.file.get();
  made->ops.poll_cq = locked<poll_cq>;
  made->ops.req_notify_cq = locked<req_notify_cq>;
  made->ops.post_send = locked<post_send>;
  made->ops.post_recv = locked<post_recv>;
  return made;
}

int close_device(ibv_context* opened) {
  std::erase(fabric->contexts, opened);
  delete static_cast<context*>(opened);
  return 0;
}

int query_device(ibv_context* /*opened*/, ibv_device_attr* found) {
  *found = {.max_cqe = 65535, .phys_port_cnt = 1};
  return 0;
}

int query_port(ibv_context* opened, std::uint8_t /*port*/, ibv_port_attr* found) {
  const fake_adapter& adapter = device_of(opened).adapter;
  const std::map<int, std::uint8_t> speed_of_four_lanes{{10, 1}, {100, 32}, {400, 128}};
  *found = {
      .state = adapter.is_up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
      .active_mtu = IBV_MTU_4096,
      .gid_tbl_len = 1,
      .max_msg_sz = 1U << 30U,
      .pkey_tbl_len = static_cast<std::uint16_t>(adapter.pkeys.size()),
      .lid = device_of(opened).lid,
      .active_width = 2,
      .active_speed = speed_of_four_lanes.at(adapter.gigabits),
      .link_layer = static_cast<std::uint8_t>(adapter.is_roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND)};
  return adapter.is_gone ? EIO : 0;
}

ssize_t query_gid_table(ibv_context* opened, ibv_gid_entry* table, std::size_t /*room*/, std::uint32_t /*flags*/,
                        std::size_t /*entry_size*/) {
  const device& own = device_of(opened);
  *table = {.gid = own.gid, .port_num = 1, .gid_type = own.adapter.is_roce ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB};
  return 1;
}

int query_pkey(ibv_context* opened, std::uint8_t /*port*/, int index, __be16* key) {
  const std::vector<std::uint16_t>& table = device_of(opened).adapter.pkeys;
  if (index >= std::ssize(table)) return -1;
  *key = htobe16(table[index]);
  return 0;
}

int get_async_event(ibv_context* opened, ibv_async_event* event) {
  return static_cast<context*>(opened)->events.pop(*event) ? 0 : -1;
}

ibv_mr* reg_mr(ibv_pd* domain, void* start, std::size_t size, std::uint64_t /*address*/, unsigned access) {
  if (fabric->counts.pinned_bytes + size > fabric->most_pinned) {
    errno = ENOMEM;
    return nullptr;
  }
  fabric->counts.pinned_bytes += size;
  if ((access & IBV_ACCESS_RELAXED_ORDERING) == 0) ++fabric->counts.regions_with_strict_ordering;
  const std::uint32_t key = ++fabric->last_number;
  return fabric->regions[key] = new region{{domain->context, domain, start, size, 0, key, key}, access};
}

int dereg_mr(ibv_mr* memory) {
  fabric->counts.pinned_bytes -= memory->length;
  fabric->regions.erase(memory->lkey);
  delete static_cast<region*>(memory);
  return 0;
}

ibv_comp_channel* create_comp_channel(ibv_context* opened) {
  ++device_of(opened).adapter.channels;
  auto* const made = new channel{{opened}};
  made->fd = made->events.file.get();
  return made;
}

int destroy_comp_channel(ibv_comp_channel* spent) {
  --device_of(spent->context).adapter.channels;
  delete static_cast<channel*>(spent);
  return 0;
}

ibv_cq* create_cq(ibv_context* opened, int size, void* /*user*/, ibv_comp_channel* events, int /*vector*/) {
  ++device_of(opened).adapter.completion_queues;
  return new completion_queue{{.context = opened, .channel = events, .cqe = size}};
}

int destroy_cq(ibv_cq* spent) {
  --device_of(spent->context).adapter.completion_queues;
  delete static_cast<completion_queue*>(spent);
  return 0;
}

int get_cq_event(ibv_comp_channel* events, ibv_cq** source, void** /*user*/) {
  if (!device_of(events->context).adapter.is_gone) return static_cast<channel*>(events)->events.pop(*source) ? 0 : -1;
  errno = EIO;
  return -1;
}

ibv_qp* create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
  fake_adapter& adapter = device_of(domain->context).adapter;
  if (!adapter.has_queue_pairs) {
    errno = EOPNOTSUPP;
    return nullptr;
  }
  ++adapter.queue_pairs_made;
  wanted->cap.max_inline_data = std::min(wanted->cap.max_inline_data, adapter.most_inline_bytes);
  const std::uint32_t number = ++fabric->last_number;
  return fabric->queue_pairs[number] = new queue_pair{{.context = domain->context,
                                                       .pd = domain,
                                                       .send_cq = wanted->send_cq,
                                                       .recv_cq = wanted->recv_cq,
                                                       .qp_num = number},
                                                      wanted->cap};
}

int modify_qp(ibv_qp* pair, ibv_qp_attr* changes, int /*fields*/) {
  auto& own = *static_cast<queue_pair*>(pair);
  fake_adapter& adapter = device_of(own.context).adapter;
  if (changes->qp_state == IBV_QPS_INIT) own.pkey = adapter.pkeys.at(changes->pkey_index);
  if (changes->qp_state == IBV_QPS_RTS) own.waits_for_receives = changes->rnr_retry > 0;
  if (changes->qp_state == IBV_QPS_RTR) {
    if (!adapter.is_up) return ENETUNREACH;
    if (adapter.connect_timeouts > 0) {
      --adapter.connect_timeouts;
      return ETIMEDOUT;
    }
    own.path = *changes;
  }
  own.state = changes->qp_state;
  fabric->advance_all();
  return 0;
}

// Like Soft-RoCE, it leaves the completions in their queue.
int destroy_qp(ibv_qp* spent) {
  fabric->queue_pairs.erase(spent->qp_num);
  delete static_cast<queue_pair*>(spent);
  return 0;
}

void put_verbs_in(library& table) {
  table.get_device_list = locked<get_device_list>;
  table.free_device_list = [](ibv_device** list) { delete[] list; };
  table.get_device_name = [](ibv_device* each) { return static_cast<device*>(each)->adapter.name.c_str(); };
  table.open_device = locked<open_device>;
  table.close_device = locked<close_device>;
  table.query_device = locked<query_device>;
  table.query_port = locked<query_port>;
  table.query_gid_table = locked<query_gid_table>;
  table.query_pkey = locked<query_pkey>;
  table.get_async_event = locked<get_async_event>;
  table.ack_async_event = [](ibv_async_event*) {};
  table.alloc_pd = [](ibv_context* opened) { return new ibv_pd{opened}; };
  table.dealloc_pd = [](ibv_pd* spent) {
    delete spent;
    return 0;
  };
  table.reg_mr_iova2 = locked<reg_mr>;
  table.dereg_mr = locked<dereg_mr>;
  table.create_comp_channel = locked<create_comp_channel>;
  table.destroy_comp_channel = locked<destroy_comp_channel>;
  table.create_cq = locked<create_cq>;
  table.destroy_cq = locked<destroy_cq>;
  table.get_cq_event = locked<get_cq_event>;
  table.ack_cq_events = [](ibv_cq*, unsigned) {};
  table.create_qp = locked<create_qp>;
  table.modify_qp = locked<modify_qp>;
  table.destroy_qp = locked<destroy_qp>;
  table.is_fork_initialized = [] { return IBV_FORK_UNNEEDED; };
}

}  // namespace fake

fake_fabric::fake_fabric(const std::vector<fake_adapter>& adapters) : state_(std::make_unique<state>()) {
  // A process remembers paths, so no two fabrics have the same addresses.
  static std::uint64_t ports_made = 0;
  for (const fake_adapter& each : adapters) {
    ++ports_made;
    state_->devices.push_back({{.transport_type = IBV_TRANSPORT_IB},
                               each,
                               static_cast<std::uint16_t>(ports_made),
                               {.global = {htobe64(0xfd00ULL << 48U), htobe64(ports_made)}}});
  }
  fake::fabric = state_.get();
  fake::put_verbs_in(fake::library::instance());
}

fake_fabric::~fake_fabric() {
  fake::demand(state_->contexts.empty() && state_->regions.empty(), "something outlives the fabric");
  fake::library::instance() = state_->real;
}

fake_adapter fake_fabric::look_at(const std::string& name) const {
  const std::lock_guard lock(state_->mutex);
  return state_->named(name).adapter;
}

fake_fabric::totals fake_fabric::look() const {
  const std::lock_guard lock(state_->mutex);
  return state_->counts;
}

void fake_fabric::change(const std::string& name, const std::function<void(fake_adapter&)>& edit) {
  const std::lock_guard lock(state_->mutex);
  fake::device& changed = state_->named(name);
  const fake_adapter before = changed.adapter;
  edit(changed.adapter);
  for (fake::context* const each : state_->contexts) {
    if (each->device != &changed) continue;
    if (changed.adapter.is_up != before.is_up)
      each->events.push({{.port_num = 1}, before.is_up ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE});
    if (changed.adapter.is_gone != before.is_gone) each->events.push({{}, IBV_EVENT_DEVICE_FATAL});
  }
  state_->advance_all();
}

void fake_fabric::limit_pinning(std::size_t bytes) {
  const std::lock_guard lock(state_->mutex);
  state_->most_pinned = bytes;
}

void fake_fabric::hold() {
  const std::lock_guard lock(state_->mutex);
  state_->is_held = true;
}

bool fake_fabric::step(std::uint64_t choice) {
  const std::lock_guard lock(state_->mutex);
  std::vector<fake::queue_pair*> pairs;
  for (const auto& [number, each] : state_->queue_pairs) pairs.push_back(each);
  if (pairs.empty()) return false;
  std::ranges::rotate(pairs, pairs.begin() + static_cast<std::ptrdiff_t>(choice / 2 % pairs.size()));
  return std::ranges::any_of(pairs, [&](fake::queue_pair* each) {
    return (choice % 2 == 0 && state::try_acknowledge(*each)) || state_->try_deliver(*each) ||
           state::try_acknowledge(*each);
  });
}

}  // namespace rondo::test
