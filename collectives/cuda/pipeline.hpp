#pragma once

#include "collectives/cuda/device_link.hpp"
#include "collectives/cuda/device_reducer.hpp"

#include <map>

namespace rondo::detail {

/// One rank's work on one GPU.
class pipeline final : public accelerator {
 public:
  /// The last owner hands it to the cleanup thread to be destroyed.
  static std::shared_ptr<accelerator> make(std::shared_ptr<device_resources> device, link_table& links,
                                           size_limits largest, logger log);

  int device() const noexcept override { return shared_.device.work.device(); }
  stream_future reach(std::span<const const_buffer_view> buffers) const override;
  reducer& arithmetic() noexcept override { return reducer_; }
  std::byte* scratch(std::size_t bytes) override { return scratch_.at_least(bytes); }
  stream_future copy(std::byte* to, std::span<const std::byte> from) override;
  link& link_for_memory(link_id id, link& wire, memory kind) override;
  bool poll() override;
  wakeup prepare_sleep() override;
  void quiesce() noexcept override;

 private:
  pipeline(device_resources& device, link_table& links, size_limits largest, logger log);

  link_environment shared_;
  device_reducer reducer_{shared_.arrivals};
  std::map<link_id, device_link> links_;
  growing_block scratch_{shared_.arrivals, shared_.device.memory, memory_pool::kind::device};
};

}  // namespace rondo::detail
