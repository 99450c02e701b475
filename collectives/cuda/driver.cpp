#include <rondo/cuda.hpp>

#include "collectives/cuda/pipeline.hpp"
#include "collectives/engine/device_chunks.hpp"
#include "collectives/session/accelerator_driver.hpp"
#include "runtime/cuda/context_scope.hpp"
#include "runtime/cuda/stream_service.hpp"

namespace rondo {
namespace detail {
namespace {

int current_device() {
  int device = 0;
  check_cuda(cudaGetDevice(&device), "asking for the current device");
  return device;
}

// Every device can reach pinned and managed memory.
std::optional<int> device_of(const const_buffer_view& buffer) {
  cudaPointerAttributes memory{};
  check_cuda(cudaPointerGetAttributes(&memory, buffer.data()), "looking at a buffer");
  if (memory.type == cudaMemoryTypeUnregistered) {
    raise(errc::invalid_argument, "the buffer at {} has a stream, but is not memory that CUDA knows", buffer.data());
  }
  return memory.type == cudaMemoryTypeDevice ? std::optional(memory.device) : std::nullopt;
}

// Waiting for another device's default stream would let the operation overtake the work that the user meant.
void check_stream(cudaStream_t stream, std::optional<int> device) {
  if (is_default_stream(stream) && device && *device != current_device()) {
    raise(errc::invalid_argument,
          "the buffer is on device {}, but on this thread a default stream is that of device {}", *device,
          current_device());
  }
  check_user_stream(stream);
}

class cuda_driver final : public accelerator_driver {
 public:
  int locate(std::span<const const_buffer_view> buffers, std::optional<int> preferred) const override {
    std::optional<int> found;
    for (const const_buffer_view& buffer : buffers) {
      auto* const stream = static_cast<cudaStream_t>(buffer.stream().native_handle());
      const context_scope scope(stream);
      const std::optional<int> device = device_of(buffer);
      check_stream(stream, device);
      if (found && device && device != found) {
        raise(errc::invalid_argument, "the buffers are on devices {} and {}", *found, *device);
      }
      if (device) found = device;
      if (!preferred) preferred = current_device();
    }
    return found.value_or(preferred.value_or(0));
  }

  std::shared_ptr<accelerator> attach(int device, const asio::any_io_executor& executor, link_table& links,
                                      const message_limits& limits, logger log) const override {
    return pipeline::make(stream_service::of(executor).resources_for(device), links,
                          {limits, largest_device_chunk(static_cast<int>(limits.is_local.size()))}, std::move(log));
  }
};

constinit const cuda_driver the_cuda_driver;

}  // namespace
}  // namespace detail

device_stream cuda::stream(stream_handle handle) noexcept {
  return detail::stream_access::make(detail::the_cuda_driver, handle);
}

}  // namespace rondo
