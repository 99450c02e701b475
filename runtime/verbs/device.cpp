#include "runtime/verbs/device.hpp"

#include <endian.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <charconv>
#include <fstream>

namespace rondo::detail::verbs {
namespace {

class device_list {
 public:
  device_list() : list_(ibv().get_device_list(&size_), ibv().free_device_list) {
    if (!list_ && errno == ENOSYS) raise(errc::rdma_failed, "the kernel has no RDMA support loaded");
    if (!list_) raise_verbs("libibverbs", "listing devices");
  }

  std::span<ibv_device*> entries() const noexcept { return {list_.get(), static_cast<std::size_t>(size_)}; }

 private:
  int size_ = 0;
  std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list_;
};

// Providers map queues and doorbells from the device's file, and a child's copy of one would keep that file open.
void keep_device_mappings_from_child() noexcept {
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    if (line.find(" /dev/infiniband/uverbs") == std::string::npos) continue;
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    const char* const last = line.data() + line.size();
    std::from_chars(std::from_chars(line.data(), last, begin, 16).ptr + 1, last, end, 16);
    ::madvise(reinterpret_cast<void*>(begin), end - begin, MADV_DONTFORK);  // NOLINT(performance-no-int-to-ptr)
  }
}

handle<ibv_context> open_by_name(const std::string& name) {
  [[maybe_unused]] static const int hooked = ::pthread_atfork(keep_device_mappings_from_child, nullptr, nullptr);
  // Before Linux 5.12, a fork could leave an adapter with pages that the parent no longer has.
  if (ibv().is_fork_initialized == nullptr || ibv().is_fork_initialized() == IBV_FORK_DISABLED) ibv().fork_init();
  const device_list all;
  const auto found = std::ranges::find(all.entries(), name, ibv().get_device_name);
  if (found == all.entries().end()) raise_verbs(name, "opening it", ENODEV);
  if ((*found)->transport_type != IBV_TRANSPORT_IB) raise(errc::rdma_failed, "{} is neither InfiniBand nor RoCE", name);
  return own(ibv().open_device(*found), ibv().close_device, name, "opening it");
}

std::string locked_memory_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return "unlimited";
  return fmt::format("{} bytes; raise it with `ulimit -l`", limit.rlim_cur);
}

}  // namespace

std::vector<std::string> device::names() {
  const device_list all;
  if (all.entries().empty()) raise(errc::rdma_failed, "libibverbs finds no RDMA device");
  std::vector<std::string> found(all.entries().size());
  std::ranges::transform(all.entries(), found.begin(), ibv().get_device_name);
  // The shorter first, so that mlx5_10 follows mlx5_9.
  std::ranges::sort(found, {}, [](const std::string& name) { return std::pair(name.size(), std::string_view(name)); });
  return found;
}

device::device(std::string name)
    : name_(std::move(name)),
      context_(open_by_name(name_)),
      commands_(context_->cmd_fd),
      events_(context_->async_fd),
      domain_(own(ibv().alloc_pd(context()), ibv().dealloc_pd, name_, "making a protection domain")) {
  ibv_device_attr attributes{};
  if (const int number = ibv().query_device(context(), &attributes)) raise_verbs(name_, "querying it", number);
  ports_ = attributes.phys_port_cnt;
  most_completions_ = attributes.max_cqe;
}

ibv_port_attr device::query_port(int port) const {
  ibv_port_attr attributes{};
  if (const int number = ibv().query_port(context(), port, &attributes)) raise_verbs(name_, "querying a port", number);
  return attributes;
}

std::vector<ibv_gid_entry> device::query_gids(int port) const {
  std::size_t capacity = 0;
  for (int each = 1; each <= ports_; ++each) capacity += query_port(each).gid_tbl_len;
  std::vector<ibv_gid_entry> table(capacity);
  const ssize_t used = ibv().query_gid_table(context(), table.data(), table.size(), 0, sizeof(ibv_gid_entry));
  if (used < 0) raise_verbs(name_, "reading its GIDs", static_cast<int>(-used));
  table.resize(used);
  std::erase_if(table, [port](const ibv_gid_entry& entry) { return std::cmp_not_equal(entry.port_num, port); });
  return table;
}

std::uint16_t device::query_pkey(int port, int index) const {
  __be16 key = 0;
  return ibv().query_pkey(context(), port, index, &key) == 0 ? be16toh(key) : 0;
}

memory_region::memory_region(std::shared_ptr<device> adapter, std::span<const std::byte> bytes, access allowed)
    : adapter_(std::move(adapter)) {
  // Nothing reads this memory before a completion announces it, so the order in which it is written does not matter.
  unsigned flags = IBV_ACCESS_RELAXED_ORDERING;
  if (allowed != access::local_read) flags |= IBV_ACCESS_LOCAL_WRITE;
  if (allowed == access::remote_write) flags |= IBV_ACCESS_REMOTE_WRITE;
  auto* const start = const_cast<std::byte*>(bytes.data());  // NOLINT(*-const-cast): the flags say who may write.
  ibv_mr* const created =
      ibv().reg_mr_iova2(adapter_->domain(), start, bytes.size(), reinterpret_cast<std::uintptr_t>(start), flags);
  if (const int number = errno; created == nullptr) {
    raise_verbs(adapter_->name(),
                fmt::format("registering {} bytes (RLIMIT_MEMLOCK is {})", bytes.size(), locked_memory_limit()),
                number);
  }
  region_ = {created, {ibv().dereg_mr}};
}

}  // namespace rondo::detail::verbs
