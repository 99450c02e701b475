// libibverbs' functions, on the imitated fabric. Each is called with the fabric locked.

#include "test/support/fake_fabric_state.hpp"

#include <endian.h>

namespace rondo::test::fake {
namespace {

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

}  // namespace

void put_verbs_in(library& table, fake_fabric::state& target) {
  fabric = &target;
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

}  // namespace rondo::test::fake
