#include "net/launch/slurm.hpp"

#include "net/address/text.hpp"
#include "net/launch/variables.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace rondo::detail {
namespace {

constexpr std::size_t most_nodes = 65'536;
constexpr std::size_t longest_node_name = 255;

// `007-009,20` gives 007, 008, 009 and 20. Empty if it is malformed.
std::vector<std::string> numbers_in(std::string_view ranges) {
  std::vector<std::string> numbers;
  for (const std::string_view range : split_list(ranges)) {
    const std::string_view low = range.substr(0, range.find('-'));
    const auto first = read_decimal<std::uint32_t>(low);
    const auto last = read_decimal<std::uint32_t>(range.substr(range.find('-') + 1));
    if (!first || !last || *last < *first || numbers.size() + (*last - *first) >= most_nodes ||
        low.size() > longest_node_name) {
      return {};
    }
    for (std::uint64_t number = *first; number <= *last; ++number)
      numbers.push_back(fmt::format("{:0{}}", number, low.size()));
  }
  return numbers;
}

// In a heterogeneous job the step's list is sorted, but its ranks are numbered through the components in order.
std::string node_of_rank_0() {
  const std::vector<std::string> of_step = slurm_nodes_in(launcher_variable("SLURM_STEP_NODELIST"));
  const std::set<std::string> in_step(of_step.begin(), of_step.end());
  for (int component = 0;; ++component) {
    std::string name = fmt::format("SLURM_JOB_NODELIST_HET_GROUP_{}", component);
    // An `srun` that makes its own allocation may set only the older name.
    if (!has_launcher_variable(name.c_str())) name = fmt::format("SLURM_JOB_NODELIST_PACK_GROUP_{}", component);
    if (!has_launcher_variable(name.c_str())) return of_step.front();
    for (const std::string& node : slurm_nodes_in(launcher_variable(name.c_str()))) {
      if (in_step.contains(node)) return node;
    }
  }
}

}  // namespace

std::vector<std::string> slurm_nodes_in(std::string_view list) {
  const auto reject = [list] { raise(errc::launcher_failed, "`{}` is not a list of Slurm nodes", list); };
  std::vector<std::string> all;
  // Those that the present item has come to so far.
  std::vector<std::string> names(1);
  for (std::string_view rest = list;;) {
    const std::size_t stop = std::min(rest.find_first_of("[,"), rest.size());
    if (names.front().size() + stop > longest_node_name) reject();
    for (std::string& name : names) name += rest.substr(0, stop);
    if (stop == rest.size() || rest[stop] == ',') {
      if (names.front().empty() || all.size() + names.size() > most_nodes) reject();
      all.insert(all.end(), names.begin(), names.end());
      names.assign(1, {});
      if (stop == rest.size()) return all;
      rest.remove_prefix(stop + 1);
      continue;
    }
    const std::size_t bracket = rest.find(']', stop);
    if (bracket == std::string_view::npos) reject();
    const std::vector<std::string> numbers = numbers_in(rest.substr(stop + 1, bracket - stop - 1));
    if (numbers.empty() || names.size() * numbers.size() > most_nodes) reject();
    for (const std::string& prefix : std::exchange(names, {})) {
      for (const std::string& number : numbers) names.push_back(prefix + number);
    }
    rest.remove_prefix(bracket + 1);
  }
}

std::string root_of_slurm_step(unsigned join_number) {
  // Below the ports that the kernel hands out. The strides keep neighbouring jobs, steps and joins apart.
  constexpr std::uint64_t first_port = 20000;
  constexpr std::uint64_t port_count = 11987;
  const std::uint64_t job = launcher_number<std::uint32_t>("SLURM_JOB_ID");
  const std::uint64_t step = launcher_number<std::uint32_t>("SLURM_STEP_ID");
  const auto port = static_cast<std::uint16_t>(first_port + (job * 1009 + step * 16 + join_number) % port_count);
  return join_host_port(node_of_rank_0(), port);
}

}  // namespace rondo::detail
