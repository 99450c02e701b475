#include "test/support/cuda/emulator/memory.hpp"
#include "test/support/cuda/emulator/streams.hpp"

#include <fmt/core.h>

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace rondo::test::emulator {
namespace {

constexpr std::size_t max_argument_bytes = 32764;

/// Programs, heaps and stacks lie high. Below them a sanitizer has mapped so much that plain numbers would pass.
bool is_host_address(std::byte* address) {
  const auto number = reinterpret_cast<std::uintptr_t>(address);
  unsigned char resident = 0;
  return number >> 46 != 0 && ::mincore(address - number % ::getpagesize(), 1, &resident) == 0;
}

bool can_reach(const call& c, const allocation& memory) {
  const bool is_peer = c.m.chosen.peer_access && c.m.devices[c.device].peers.contains(memory.device);
  switch (memory.kind) {
    case memory_kind::device: return memory.device == c.device || is_peer;
    // Peer access does not extend to pools.
    case memory_kind::pool: return memory.device == c.device;
    case memory_kind::imported: return memory.importing_device == c.device;
    default: return true;
  }
}

void translate(const call& c, std::byte* word, work& kernel) {
  std::byte* address = nullptr;
  std::memcpy(static_cast<void*>(&address), word, sizeof(address));
  if (address == nullptr) return;
  const located target = locate(c, address, 0);
  if (!target.memory) {
    if (is_host_address(address)) c.violate("a kernel cannot touch pageable memory");
    return;
  }
  if (!can_reach(c, *target.memory)) {
    c.violate(fmt::format("device {} has no peer access to this memory of device {}", c.device, target.memory->device));
  }
  std::memcpy(word, static_cast<const void*>(&target.bytes), sizeof(address));
  if (std::ranges::count(kernel.uses, target.memory) == 0) kernel.uses.push_back(target.memory);
}

std::uint64_t volume(dim3 extent) { return std::uint64_t{extent.x} * extent.y * extent.z; }

}  // namespace

cudaError_t launch_grid(const cudaLaunchConfig_t& config, const void* function,
                        const std::vector<std::span<std::byte>>& arguments, std::function<void()> run_grid) {
  return serve("cudaLaunchKernelEx", [&](call& c) {
    const stream_pointer stream = usable_stream(c, config.stream);
    if (stream->device != c.device) {
      c.violate(fmt::format("the stream is of device {}, and the current one is {}", stream->device, c.device));
    }
    require(volume(config.gridDim) > 0 && config.gridDim.x < 1U << 31, cudaErrorInvalidConfiguration);
    require(volume(config.blockDim) > 0 && volume(config.blockDim) <= 1024, cudaErrorInvalidConfiguration);

    work kernel{.on_device = std::move(run_grid)};
    std::size_t size = 0;
    for (const std::span<std::byte> argument : arguments) {
      require((size += argument.size()) <= max_argument_bytes);
      for (std::size_t at = 0; at + sizeof(void*) <= argument.size(); at += sizeof(void*)) {
        translate(c, &argument[at], kernel);
      }
    }
    kernel.afterwards = [uses = kernel.uses](machine_lock&) {
      for (const allocation_pointer& memory : uses) {
        if (has_intact_margins(*memory)) continue;
        report_violation(fmt::format("a kernel wrote out of the bounds of {} bytes", memory->size));
      }
    };
    ++c.m.counted.kernel_launches;
    if (c.m.devices[c.device].loaded_kernels.insert(function).second) ++c.m.counted.lazy_loads;
    submit(stream, std::move(kernel));
  });
}

}  // namespace rondo::test::emulator

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  using namespace rondo::test::emulator;
  return serve(__func__, [&](call& c) {
    c.require_no_fault(c.device);
    c.m.devices[c.device].loaded_kernels.insert(function);
    *attributes = {};
  });
}
