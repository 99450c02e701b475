#include "net/bootstrap/member.hpp"

#include "net/address/offer.hpp"
#include "net/crypto/random.hpp"

#include <fmt/core.h>

#include <sched.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <fstream>

namespace rondo::detail {
namespace {

// FNV-1a, since ranks built with different libraries must agree.
std::uint64_t portable_hash(std::string_view text) {
  std::uint64_t hash = 0xcbf2'9ce4'8422'2325U;
  for (const char each : text) hash = (hash ^ static_cast<unsigned char>(each)) * 0x100'0000'01b3U;
  return hash;
}

std::vector<std::uint64_t> allowed_cores() {
  std::vector<std::uint64_t> mask(128);
  if (::sched_getaffinity(0, mask.size() * sizeof mask[0], reinterpret_cast<cpu_set_t*>(mask.data())) != 0) return {1};
  while (!mask.empty() && mask.back() == 0) mask.pop_back();
  return mask;
}

}  // namespace

std::uint64_t random_id() {
  std::uint64_t id = 0;
  while (id == 0) random_bytes(std::as_writable_bytes(std::span(&id, 1)));
  return id;
}

member member::of_this_process(const std::string& site) {
  member self{
      .id = random_id(), .host = host_name(), .cores = allowed_cores(), .quota = read_cpu_quota(), .site = site};
  std::string boot;
  if (!std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), boot)) boot = self.host;
  struct stat network{};
  ::stat("/proc/thread-self/ns/net", &network);
  self.machine = portable_hash(boot);
  self.host_key = portable_hash(fmt::format("{} {}", boot, network.st_ino));
  return self;
}

std::string member::local_name() const { return fmt::format("@rondo-{:016x}", id); }

bool is_crowded(std::span<const member> members, std::uint64_t machine) {
  std::vector<std::uint64_t> any;
  int ranks = 0;
  for (const member& each : members) {
    if (each.machine != machine) continue;
    ++ranks;
    any.resize(std::max(any.size(), each.cores.size()));
    for (std::size_t word = 0; word < each.cores.size(); ++word) any[word] |= each.cores[word];
  }
  for (const std::uint64_t word : any) ranks -= std::popcount(word);
  return ranks > 0;
}

bool is_short_of_quota(std::span<const member> members, const member& self) {
  const auto sharers = std::ranges::count_if(members, [&](const member& each) {
    return each.machine == self.machine && each.quota.group == self.quota.group;
  });
  return self.quota.millicores != 0 && std::cmp_less(self.quota.millicores, 1000 * sharers);
}

}  // namespace rondo::detail
