#include "collectives/plan/plan.hpp"

#include <fmt/core.h>

#include <array>

namespace rondo::detail {
namespace {

std::string describe_location(location where, std::uint64_t length) {
  constexpr std::array names{"input", "output", "scratch"};
  if (where.is_peer()) return fmt::format("rank {}", where.rank());
  const char* const name = names.at(static_cast<std::size_t>(where.where));
  if (length == 1) return fmt::format("{}[{}]", name, where.at);
  return fmt::format("{}[{}:{}]", name, where.at, where.at + length);
}

}  // namespace

std::string describe(const step& action) {
  std::string sources;
  for (const operand& source : action.operands) {
    sources += (sources.empty() ? "" : " + ") + describe_location(source.from, action.length);
  }
  const std::string target = describe_location(action.to, action.length);
  return action.to.is_peer() ? fmt::format("send {} to {}", sources, target) : fmt::format("{} = {}", target, sources);
}

}  // namespace rondo::detail
