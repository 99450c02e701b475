#pragma once

#include <cstdint>
#include <filesystem>

namespace rondo::detail {

/// A limit on the processor time of a control group, as Docker's `--cpus` and Kubernetes' limits set it.
struct cpu_quota {
  /// Equal for the processes of one machine that share it.
  std::uint64_t group = 0;
  /// Thousandths of a core, or 0 for no limit.
  std::uint64_t millicores = 0;
};

/// The tightest quota on this process, from cgroup v1 or v2. Tests pass another `root` for /proc and /sys.
cpu_quota read_cpu_quota(const std::filesystem::path& root = "/");

}  // namespace rondo::detail
