// Measures on GPU 0 what the bundle's script compares: plain copies, and the reduce kernel alone.
// Each line is a name, a tab and a value; speeds are in GB/s. Without a GPU it says why, and exits with 77.

#include "collectives/cuda/fold.hpp"
#include "runtime/cuda/check.hpp"
#include "test/support/cuda/bundle/memory.hpp"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <chrono>

namespace {

using namespace rondo;
using namespace rondo::detail;

/// In GB/s, where each call of `submit` puts work that moves `bytes` on the default stream.
double speed_of(std::size_t bytes, const std::function<cudaError_t()>& submit) {
  const auto run = [&](int times) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < times; ++i) check_cuda(submit(), "submitting work");
    check_cuda(cudaDeviceSynchronize(), "waiting for the GPU");
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / times;
  };
  run(3);
  return static_cast<double>(bytes) / run(20);
}

void measure_baselines(std::size_t bytes) {
  std::array<device_memory, 3> buffers;
  for (device_memory& buffer : buffers) {
    check_cuda(acquire(buffer, cudaMalloc, bytes), "allocating device memory");
    check_cuda(cudaMemset(buffer.get(), 0x3c, bytes), "filling device memory");
  }
  pinned_memory pinned;
  check_cuda(acquire(pinned, cudaHostAlloc, bytes, unsigned{cudaHostAllocDefault}), "allocating pinned memory");
  const auto copy = [&](std::byte* to, std::byte* from) {
    return speed_of(bytes, [&] { return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault); });
  };
  fmt::print("pinned copy from the device\t{:.6g}\n", copy(pinned.get(), buffers[0].get()));
  fmt::print("pinned copy to the device\t{:.6g}\n", copy(buffers[0].get(), pinned.get()));

  // These count what is read and what is written, so that a copy and a kernel can be compared.
  fmt::print("device copy\t{:.6g}\n", 2 * copy(buffers[2].get(), buffers[0].get()));
  const std::array<fold_operand, 2> operands{{{buffers[0].get(), 1}, {buffers[1].get(), 1}}};
  for (const auto& [type, kind] : {std::pair{dtype::float32, sum},
                                   {dtype::float16, sum},
                                   {dtype::bfloat16, sum},
                                   {dtype::int8, sum},
                                   {dtype::float32, avg}}) {
    const fold job{buffers[2].get(), operands, bytes / size_of(type), 2};
    const double speed = speed_of(3 * bytes, [&] { return launch_fold(type, kind, job, nullptr); });
    fmt::print("reduce kernel, {} {}\t{:.6g}\n", to_string(type), to_string(kind), speed);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view size = argc == 2 ? argv[1] : "";
  std::size_t bytes = 0;
  if (size != "--devices" && (std::from_chars(size.begin(), size.end(), bytes).ptr != size.end() || bytes < 16)) {
    fmt::print(stderr, "Usage: baselines --devices | BYTES, of which there must be at least 16\n");
    return 2;
  }
  const int devices = count_devices();
  if (devices == 0) {
    int unused = 0;
    fmt::print("skipped: there is no GPU: {}\n", cudaGetErrorString(cudaGetDeviceCount(&unused)));
    return 77;
  }
  if (bytes > 0) {
    measure_baselines(bytes);
    return 0;
  }
  for (int device = 0; device < devices; ++device) {
    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, device), "asking for a GPU's name");
    fmt::print("GPU {}\t{}\n", device, properties.name);
  }
  return 0;
} catch (const std::exception& trouble) {
  fmt::print(stderr, "baselines: {}\n", trouble.what());
  return 1;
}
