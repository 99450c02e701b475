#pragma once

#include "runtime/verbs/library.hpp"

#include <span>
#include <string>
#include <vector>

namespace rondo::detail::verbs {

/// An open adapter and its protection domain. Any thread may use it.
class device {
 public:
  /// This host's adapters, sorted. Throws `rdma_failed` if there is none.
  static std::vector<std::string> names();

  explicit device(std::string name);

  const std::string& name() const noexcept { return name_; }
  ibv_context* context() const noexcept { return context_.get(); }
  ibv_pd* domain() const noexcept { return domain_.get(); }
  /// Readable while an asynchronous event waits.
  int event_descriptor() const noexcept { return events_.get(); }

  /// They count from 1.
  int ports() const noexcept { return ports_; }
  ibv_port_attr query_port(int port) const;
  /// The entries of the port's table that are in use.
  std::vector<ibv_gid_entry> query_gids(int port) const;
  /// 0 if there is no such entry.
  std::uint16_t query_pkey(int port, int index) const;
  /// The size of its largest completion queue.
  std::uint32_t most_completions() const noexcept { return most_completions_; }

 private:
  std::string name_;
  handle<ibv_context> context_;
  library_descriptor commands_;
  library_descriptor events_;
  handle<ibv_pd> domain_;
  int ports_ = 0;
  std::uint32_t most_completions_ = 0;
};

/// Memory that is pinned, so that an adapter can reach it.
class memory_region {
 public:
  /// Each allows what those before it do.
  enum class access : std::uint8_t { local_read, local_write, remote_write };

  /// A failure shows the size and RLIMIT_MEMLOCK.
  memory_region(std::shared_ptr<device> adapter, std::span<const std::byte> bytes, access allowed);

  /// For a work request. `bytes` must lie in the region.
  ibv_sge buffer(std::span<const std::byte> bytes) const noexcept {
    return {reinterpret_cast<std::uintptr_t>(bytes.data()), static_cast<std::uint32_t>(bytes.size()), region_->lkey};
  }
  std::uint32_t remote_key() const noexcept { return region_->rkey; }

 private:
  std::shared_ptr<device> adapter_;
  handle<ibv_mr> region_;
};

}  // namespace rondo::detail::verbs
