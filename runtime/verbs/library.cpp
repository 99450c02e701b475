#include "runtime/verbs/library.hpp"

#include <dlfcn.h>
#include <fcntl.h>

namespace rondo::detail::verbs {
namespace {

library load() {
  void* const code = ::dlopen("libibverbs.so.1", RTLD_NOW);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the error for each thread.
  if (code == nullptr) raise(errc::rdma_failed, "libibverbs does not load ({})", ::dlerror());
  const auto look_for = [code]<class Function>(Function*& entry, const char* name) {
    entry = reinterpret_cast<Function*>(::dlsym(code, name));
    return entry != nullptr;
  };
  const auto find = [&](auto& entry, const char* name) {
    if (!look_for(entry, name)) raise(errc::rdma_failed, "libibverbs is too old: it lacks {}", name);
  };

  library loaded{};
  find(loaded.get_device_list, "ibv_get_device_list");
  find(loaded.free_device_list, "ibv_free_device_list");
  find(loaded.get_device_name, "ibv_get_device_name");
  find(loaded.open_device, "ibv_open_device");
  find(loaded.close_device, "ibv_close_device");
  find(loaded.query_device, "ibv_query_device");
  find(loaded.query_port, "ibv_query_port");
  find(loaded.query_gid_table, "_ibv_query_gid_table");
  find(loaded.query_pkey, "ibv_query_pkey");
  find(loaded.get_async_event, "ibv_get_async_event");
  find(loaded.ack_async_event, "ibv_ack_async_event");
  find(loaded.alloc_pd, "ibv_alloc_pd");
  find(loaded.dealloc_pd, "ibv_dealloc_pd");
  find(loaded.reg_mr_iova2, "ibv_reg_mr_iova2");
  find(loaded.dereg_mr, "ibv_dereg_mr");
  find(loaded.create_comp_channel, "ibv_create_comp_channel");
  find(loaded.destroy_comp_channel, "ibv_destroy_comp_channel");
  find(loaded.create_cq, "ibv_create_cq");
  find(loaded.destroy_cq, "ibv_destroy_cq");
  find(loaded.get_cq_event, "ibv_get_cq_event");
  find(loaded.ack_cq_events, "ibv_ack_cq_events");
  find(loaded.create_qp, "ibv_create_qp");
  find(loaded.modify_qp, "ibv_modify_qp");
  find(loaded.destroy_qp, "ibv_destroy_qp");
  find(loaded.fork_init, "ibv_fork_init");
  look_for(loaded.is_fork_initialized, "ibv_is_fork_initialized");
  find(loaded.wc_status_str, "ibv_wc_status_str");
  find(loaded.event_type_str, "ibv_event_type_str");
  find(loaded.port_state_str, "ibv_port_state_str");
  return loaded;
}

}  // namespace

library& library::instance() {
  static library loaded = load();
  return loaded;
}

failure verbs_failure(std::string_view device, std::string_view action, int number) {
  failure cause = system_failure(fmt::format("{}: {}", device, action), number);
  if (cause.code != errc::limit_reached) cause.code = errc::rdma_failed;
  return cause;
}

void raise_verbs(std::string_view device, std::string_view action, int number) {
  throw error(verbs_failure(device, action, number));
}

library_descriptor::library_descriptor(int number) : file_(descriptor::adopt(number)) {
  ::fcntl(number, F_SETFL, ::fcntl(number, F_GETFL) | O_NONBLOCK);
}

}  // namespace rondo::detail::verbs
