#include "runtime/os/cpu_quota.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <string>

namespace rondo::detail {
namespace {

// Version 2 has `QUOTA PERIOD` or `max PERIOD` in one file. Version 1 has two, and -1 for no quota.
std::uint64_t millicores_in(const std::filesystem::path& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<std::uint64_t>(std::clamp(1000 * quota / period, 1.0, 1e9)) : 0;
}

void tighten(cpu_quota& tightest, const std::filesystem::path& folder) {
  const std::uint64_t limit = millicores_in(folder);
  struct stat status{};
  if (limit == 0 || (tightest.millicores != 0 && tightest.millicores < limit)) return;
  if (::stat(folder.c_str(), &status) == 0) tightest = {status.st_ino, limit};
}

}  // namespace

cpu_quota read_cpu_quota(const std::filesystem::path& root) {
  cpu_quota tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(memberships, id, ':') &&
                                           std::getline(memberships, controllers, ':') &&
                                           std::getline(memberships, group);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::filesystem::path mount = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    // Each ancestor's quota applies too. A container may see its own group as the mount, whatever path it is told.
    for (auto below = std::filesystem::path(group).relative_path(); !below.empty(); below = below.parent_path())
      tighten(tightest, mount / below);
    tighten(tightest, mount);
  }
  return tightest;
}

}  // namespace rondo::detail
