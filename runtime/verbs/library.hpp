#pragma once

#include "runtime/errors/raise.hpp"
#include "runtime/os/descriptor.hpp"

#include <infiniband/verbs.h>
#include <unistd.h>

#include <memory>

namespace rondo::detail::verbs {

/// libibverbs, loaded on first use so that a host without it can run the same binary. The calls of the data path are
/// inline functions of its header, and need no entry.
struct library {
  /// Throws `rdma_failed` if it does not load. Only tests change it, to imitate adapters.
  static library& instance();

  decltype(&::ibv_get_device_list) get_device_list;
  decltype(&::ibv_free_device_list) free_device_list;
  decltype(&::ibv_get_device_name) get_device_name;
  decltype(&::ibv_open_device) open_device;
  decltype(&::ibv_close_device) close_device;
  decltype(&::ibv_query_device) query_device;
  int (*query_port)(ibv_context*, std::uint8_t, ibv_port_attr*);
  decltype(&::_ibv_query_gid_table) query_gid_table;
  decltype(&::ibv_query_pkey) query_pkey;
  decltype(&::ibv_get_async_event) get_async_event;
  decltype(&::ibv_ack_async_event) ack_async_event;
  decltype(&::ibv_alloc_pd) alloc_pd;
  decltype(&::ibv_dealloc_pd) dealloc_pd;
  /// Unlike `ibv_reg_mr`, it drops the optional flags that the kernel does not know.
  decltype(&::ibv_reg_mr_iova2) reg_mr_iova2;
  decltype(&::ibv_dereg_mr) dereg_mr;
  decltype(&::ibv_create_comp_channel) create_comp_channel;
  decltype(&::ibv_destroy_comp_channel) destroy_comp_channel;
  decltype(&::ibv_create_cq) create_cq;
  decltype(&::ibv_destroy_cq) destroy_cq;
  decltype(&::ibv_get_cq_event) get_cq_event;
  decltype(&::ibv_ack_cq_events) ack_cq_events;
  decltype(&::ibv_create_qp) create_qp;
  decltype(&::ibv_modify_qp) modify_qp;
  decltype(&::ibv_destroy_qp) destroy_qp;
  decltype(&::ibv_fork_init) fork_init;
  /// Null before rdma-core 35.
  decltype(&::ibv_is_fork_initialized) is_fork_initialized;
  decltype(&::ibv_wc_status_str) wc_status_str;
  decltype(&::ibv_event_type_str) event_type_str;
  decltype(&::ibv_port_state_str) port_state_str;
};

inline const library& ibv() { return library::instance(); }

/// `rdma_failed`, or `limit_reached` for a shortage.
failure verbs_failure(std::string_view device, std::string_view action, int number);
[[noreturn]] void raise_verbs(std::string_view device, std::string_view action, int number = errno);

template <class Object>
struct destroyer {
  int (*destroy)(Object*) = nullptr;
  int process = ::getpid();

  /// A forked child's copy is its parent's object.
  bool is_inherited() const noexcept { return ::getpid() != process; }
  void operator()(Object* object) const noexcept {
    if (!is_inherited()) destroy(object);
  }
};

template <class Object>
using handle = std::unique_ptr<Object, destroyer<Object>>;

/// Takes what a verb has just returned, and throws if that is null.
template <class Object>
handle<Object> own(Object* created, int (*destroy)(Object*), std::string_view device, std::string_view action) {
  if (created == nullptr) raise_verbs(device, action);
  return {created, {destroy}};
}

/// A descriptor that libibverbs will close. Until then it does not block, and a forked child does not inherit it.
class library_descriptor {
 public:
  explicit library_descriptor(int number);
  library_descriptor(const library_descriptor&) = delete;
  library_descriptor& operator=(const library_descriptor&) = delete;
  ~library_descriptor() { file_.release(); }

  int get() const noexcept { return file_.get(); }

 private:
  descriptor file_;
};

}  // namespace rondo::detail::verbs
